local known_secrets = require("moonherd.secrets.known")
local secret_names = require("moonherd.secrets.names")

describe("a name", function()
  it("is a secret's if it mentions one, unless its last word only tells of it", function()
    local secrets = "password PGPASSWORD db_pass password_hash secret_key_base api_key apiKey token1 "
      .. "AWS_SECRET_ACCESS_KEY clientSecret key-data secrets tokens token_github password_mysql"
    for name in secrets:gmatch("%S+") do
      assert.is_true(secret_names.is_secret("text", name), name)
    end
    local others = "secret_backend token_ttl password_file password_max_age bypass key tokenFile id"
    for name in others:gmatch("%S+") do
      assert.is_false(secret_names.is_secret("text", name), name)
    end
  end)

  it("makes its texts and numbers known, but no switch or count", function()
    local values = { USE_TOKEN = "True", max_tokens = 4096, MAX_TOKENS = "8192", backend = "vault" }
    values.db = { password = 918273, secrets = { { "walnut4711" } }, all = values }
    secret_names.remember(values)
    assert.is_false(known_secrets.found_in("True 4096 8192 vault"))
    assert.is_true(known_secrets.is(918273))
    assert.is_true(known_secrets.is("walnut4711"))
  end)
end)

local files = require("tests.support.files")
local http_server = require("tests.support.http_server")
local json = require("moonherd.core.json")
local needs = require("tests.support.needs")
local process = require("tests.support.process")
local support = require("tests.support.inventory")

local refuses = support.refuses

---The same specs run on a stand-in and on the real server, which keeps the stand-in honest.
local function behaves_as_vault(settings)
  local function read(reference, herd)
    for key, value in pairs(settings()) do
      reference[key] = reference[key] or value
    end
    reference._plugin = "vault"
    return (herd or support.open({})).secret(reference):unwrap()
  end

  before_each(function()
    support.setenv("VAULT_TOKEN", "root")
    support.setenv("no_proxy", "*")
  end)
  after_each(support.reset)

  it("reads both versions of the engine", function()
    assert.same({ pw = "one" }, read({ path = "old/my db" }))
    assert.equal("two", read({ path = "secret/app/db", field = "pw", version = 2 }))
  end)

  it("finds where a mount ends, and its version", function()
    assert.equal("three", read({ path = "team/kv/app/db", field = "pw", version = 2 }))
    assert.same({ pw = "three" }, read({ path = "team/kv/app/db" }))
    assert.same({ pw = "four" }, read({ path = "team/old/app/db" }))
    assert.same({ pw = "three" }, read({ path = "team/kv/data/app/db", field = "data" }))
  end)

  it("takes the token that vault login saved, unless the environment has one", function()
    support.setenv("HOME", files.directory({ [".vault-token"] = "root\n" }))
    support.setenv("VAULT_TOKEN", "")
    assert.equal("one", read({ path = "old/my db", field = "pw" }))
    support.setenv("VAULT_TOKEN", "wrong")
    refuses("permission denied", read, { path = "old/my db" })
  end)

  it("logs in with a password", function()
    local auth = { method = "userpass", user = "ann", pass = 'p"w' }
    support.setenv("VAULT_TOKEN", "wrong")
    assert.equal("one", read({ path = "old/my db", field = "pw", auth = auth }))
    assert.equal("three", read({ path = "team/kv/app/db", field = "pw", auth = auth }))
    auth.pass = "wrong"
    refuses("invalid username or password", read, { path = "old/my db", auth = auth })
  end)

  it("says what is wrong", function()
    refuses("Vault answered 404 for old/none", read, { path = "old/none" })
    refuses("has no field 'pwd'. Did you mean 'pw'?", read, { path = "old/my db", field = "pwd" })
    refuses(
      "permission denied",
      read,
      { path = "old/my db", auth = { method = "token", token = "bad" } }
    )
  end)

  return read
end

describe("the vault plugin, on a stand-in", function()
  local SECRETS = {
    ["/v1/old/my%20db"] = '{"data": {"pw": "one"}}',
    ["/v1/secret/data/app/db"] = '{"data": {"data": {"pw": "two"}, "metadata": {}}}',
    ["/v1/team/kv/data/app/db"] = '{"data": {"data": {"pw": "three"}, "metadata": {}}}',
    ["/v1/team/old/app/db"] = '{"data": {"pw": "four"}}',
  }
  local server

  before_each(function()
    server = http_server.start(function(request)
      if request.method == "POST" and request.path == "/v1/auth/userpass/login/ann" then
        if json.decode(request.body).password == 'p"w' then
          return 200, '{"auth": {"client_token": "root"}}'
        end
        return 400, '{"errors": ["invalid username or password"]}'
      elseif request.method ~= "GET" or request.headers["x-vault-token"] ~= "root" then
        return 403, '{"errors": ["permission denied"]}'
      elseif request.path:find("^/v1/sys/internal/ui/mounts/team/kv/") then
        return 200, '{"data": {"path": "team/kv/", "options": {"version": "2"}}}'
      end
      return SECRETS[request.path] and 200 or 404, SECRETS[request.path] or '{"errors": []}'
    end)
  end)

  local read = behaves_as_vault(function()
    return { server_url = server.url .. "/" }
  end)

  after_each(function()
    server.stop()
  end)

  it("tries a wrong password once", function()
    local herd = support.open({})
    for _, path in ipairs({ "old/a", "old/b" }) do
      refuses(
        "invalid username",
        read,
        { path = path, auth = { method = "userpass", user = "ann", pass = "x" } },
        herd
      )
    end
    assert.equal(1, #server.requests)
  end)
end)

describe("the vault plugin, on Vault over TLS #long", function()
  local server, settings

  setup(function()
    local vault, directory, port = needs.provided("vault"), files.directory(), process.free_port()
    settings = { server_url = "https://127.0.0.1:" .. port, cacert = directory .. "/vault-ca.pem" }
    server = process.start({
      vault,
      "server",
      "-dev-tls",
      "-dev-tls-cert-dir=" .. directory,
      "-dev-root-token-id=root",
      "-dev-no-store-token",
      "-dev-listen-address=127.0.0.1:" .. port,
    })
    process.wait_until(function()
      return server:stdout():find("Root Token")
    end, "Vault to start")
    process.check(
      [[set -e; vault secrets enable -path=team/kv -version=2 kv
        vault secrets enable -path=team/old -version=1 kv; vault kv put team/old/app/db pw=four
        vault secrets enable -path=old -version=1 kv; vault kv put 'old/my db' pw=one
        vault kv put secret/app/db pw=two; vault auth enable userpass
        printf 'path "%s" { capabilities = ["read"] }\n' 'old/*' team/kv/data/app/db | vault policy write reader -
        until vault kv put team/kv/app/db pw=three; do sleep 0.2; done # A new mount is busy at first.
        vault write auth/userpass/users/ann password='p"w' policies=reader]],
      {
        env = {
          PATH = vault:match("^(.*)/") .. ":" .. os.getenv("PATH"),
          VAULT_ADDR = settings.server_url,
          VAULT_CACERT = settings.cacert,
          VAULT_TOKEN = "root",
        },
      }
    )
  end)

  teardown(function()
    local _ = server and server:stop()
  end)

  behaves_as_vault(function()
    return settings
  end)
end)

local herd = require("moonherd")
local sensitive = require("moonherd.secrets.sensitive")

describe("a sensitive value", function()
  local secret = herd.sensitive("hunter2")

  it("shows as redacted, also to what walks tables", function()
    assert.equal("Sensitive [value redacted]", tostring(secret))
    assert.equal(
      '{"a":"Sensitive [value redacted]"}',
      require("moonherd.core.json").encode({ a = secret })
    )
    assert.is_nil(next(secret))
  end)

  it("stays sensitive through .. and map", function()
    assert.equal("pw=hunter2!", ("pw=" .. secret .. "!"):unwrap())
    assert.equal("HUNTER2", secret:map(string.upper):unwrap())
  end)

  it("is opened at any depth for delivery, leaving the original as it was", function()
    local data = { list = { secret } }
    assert.same({ list = { "hunter2" } }, sensitive.reveal(data))
    assert.is_true(sensitive.within(data))
  end)

  it("is refused once it has decayed to the placeholder", function()
    assert.error_matches(function()
      sensitive.reveal({ ("login %s"):format(secret) })
    end, "turned into text")
  end)
end)

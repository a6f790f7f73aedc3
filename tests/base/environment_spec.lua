local environment = require("moonherd.base.environment")
local support = require("tests.support.inventory")
local uv = require("luv")

describe("base.environment", function()
  after_each(support.reset)

  it("keeps state under XDG_STATE_HOME only if that is an absolute path", function()
    local usual = uv.os_homedir() .. "/.local/state/moonherd/key"
    for value, path in pairs({ [""] = usual, here = usual, ["/state"] = "/state/moonherd/key" }) do
      support.setenv("XDG_STATE_HOME", value)
      assert.equal(path, environment.state_path("key"))
    end
  end)
end)

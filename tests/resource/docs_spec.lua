local docs = require("tests.support.docs")
local fleets = require("tests.support.fleet")

describe("the manual's examples #plain", function()
  local fleet

  setup(function()
    fleet = fleets.start({ hosts = 1 })
  end)

  for _, page in ipairs({ "resources", "resource-types", "templates" }) do
    it("work in " .. page, function()
      docs.run(
        "docs/" .. page .. ".md",
        { cwd = fleet:project({}, { ["sudo-password"] = fleet.password }) }
      )
    end)
  end
end)

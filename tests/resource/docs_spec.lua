local docs = require("tests.support.docs")
local fleets = require("tests.support.fleet")

describe("the manual's examples #plain", function()
  local fleet

  setup(function()
    fleet = fleets.start({ hosts = 1 })
  end)

  for _, page in ipairs({
    "docs/configure/resources.md",
    "docs/configure/resource-types.md",
    "docs/configure/templates.md",
    "docs/configure/types/files.md",
    "docs/configure/types/directories.md",
    "docs/configure/types/content.md",
    "docs/configure/types/accounts.md",
    "docs/configure/types/system.md",
  }) do
    it("work in " .. page, function()
      docs.run(page, { cwd = fleet:project({}, { ["sudo-password"] = fleet.password }) })
    end)
  end
end)

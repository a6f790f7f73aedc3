local docs = require("tests.support.docs")
local files = require("tests.support.files")

describe("the manual", function()
  for _, page in ipairs({
    "docs/hosts/inventory.md",
    "docs/hosts/projects.md",
    "docs/hosts/plugins.md",
  }) do
    it("has working examples in " .. page, function()
      docs.run(page, { cwd = files.directory({ ["bolt-project.yaml"] = "" }) })
    end)
  end
end)

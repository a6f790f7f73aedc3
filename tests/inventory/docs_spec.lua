local docs = require("tests.support.docs")
local files = require("tests.support.files")

describe("the manual", function()
  for _, page in ipairs({ "inventory", "projects", "plugins" }) do
    it("has working examples in " .. page, function()
      docs.run("docs/" .. page .. ".md", { cwd = files.directory({ ["bolt-project.yaml"] = "" }) })
    end)
  end
end)

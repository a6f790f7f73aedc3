local Project = require("tests.cli.project")
local docs = require("tests.support.docs")

it("the examples of docs/cli.md run", function()
  local project = Project.new()
  assert.is_true(
    docs.run("docs/cli.md", { cwd = project.directory, env = project:environment() }) > 0
  )
end)

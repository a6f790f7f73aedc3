local docs = require("tests.support.docs")
local fleets = require("tests.support.fleet")

describe("docs/hosts/ssh.md", function()
  it("has examples that work", function()
    assert.equal(3, docs.run("docs/hosts/ssh.md", { cwd = fleets.start():project() }))
  end)
end)

local docs = require("tests.support.docs")
local files = require("tests.support.files")
local fleets = require("tests.support.fleet")
local needs = require("tests.support.needs")

describe("the tutorial #plain", function()
  it("goes from an empty directory to a rolled-out service, and removes it", function()
    needs.program("python3")
    needs.program("curl")
    local fleet = fleets.start({ hosts = 3 })
    files.write(os.getenv("HOME") .. "/.ssh/config", files.read(fleet.ssh_config))

    docs.run("docs/start/tutorial.md")

    assert.is_false(files.exists("/tmp/hello-web1"))
  end)
end)

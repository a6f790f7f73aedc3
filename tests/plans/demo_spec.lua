local files = require("tests.support.files")
local testing = require("moonherd.testing")

describe("plans/demo.lua", function()
  local APP = "/home/ops/moonherd-demo/app"
  local fleet

  before_each(function()
    fleet =
      testing.fleet({ targets = { { name = "a" }, { name = "b", vars = { workers = 4 } }, "c" } })
    fleet:expect("run_command", "sleep 1; echo backed up"):on("a"):takes(60)
    fleet:expect("run_command", "echo ~"):on("all"):returns("/home/ops\n")
    fleet:allow("apply"):returns({ changed = true }, { changed = false })
  end)

  after_each(function()
    fleet:close()
  end)

  local function demo()
    return fleet:run_plan(files.root .. "/plans/demo.lua", { targets = "all", version = "1.2" })
  end

  it("configures each host with its own vars, and restarts after the backup", function()
    local conf = { ["file " .. APP .. ".conf"] = { content = "version=1.2\nworkers=4\n" } }
    fleet:expect("apply"):on("b"):with({ resources = conf }):times(2)
    fleet:expect("run_command", { APP }):on("all"):takes(5):returns("up\n")
    assert.same({ a = "up", b = "up", c = "up" }, demo())
    assert.equal(60 + 3 * 5, fleet:now())
  end)

  it("restarts no more hosts after one fails", function()
    fleet:expect("run_command", { APP }):on("a"):returns({ exit_code = 1 })
    assert.equal("bolt/parallel-failure", select(2, demo()).kind)
  end)
end)

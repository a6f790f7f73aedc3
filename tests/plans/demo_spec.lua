local files = require("tests.support.files")
local testing = require("moonherd.testing")

describe("plans/demo.lua", function()
  local STATUS, ROLL_BACK = "~/moonherd-demo/app", testing.matching("mv previous release")
  local fleet

  before_each(function()
    local b = { name = "b", vars = { workers = 64 } }
    fleet = testing.fleet({ targets = { { name = "a" }, b, { name = "c" } } })
    fleet:expect("run_command", "echo ~"):on("all"):returns("/home/ops\n")
    fleet:allow("apply")
    fleet:allow("run_command", testing.matching("drained$"))
    fleet:allow("run_command", testing.matching("echo 2.0 >release")):takes(10)
    fleet:allow("run_command", STATUS)
  end)

  after_each(function()
    fleet:close()
  end)

  local function demo()
    return fleet:run_plan(files.root .. "/plans/demo.lua", { targets = "all", version = "2.0" })
  end

  it("configures each host with its own vars, and ships to a canary first", function()
    local conf = { ["file /home/ops/moonherd-demo/app.conf"] = { content = "workers=64\n" } }
    fleet:expect("apply"):on("b"):with({ resources = conf })
    assert.is_true(demo().ok)
    assert.equal(2 * 10, fleet:now())
  end)

  it("rolls back and undrains a host that is unwell", function()
    fleet:expect("run_command", STATUS):on("b"):returns({ exit_code = 1 }, "old")
    fleet:expect("run_command", ROLL_BACK):on("b")
    fleet:expect("run_command", testing.matching("rm drained")):on("all")
    assert.equal("old", demo():find("b").text)
  end)

  it("fails once a second host is unwell", function()
    fleet:expect("run_command", STATUS):on("b,c"):returns({ exit_code = 1 })
    fleet:allow("run_command", ROLL_BACK):on("b,c")
    assert.equal("moonherd/play-failure", select(2, demo()).kind)
  end)
end)

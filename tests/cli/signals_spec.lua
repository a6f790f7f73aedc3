local Project = require("tests.cli.project")
local json = require("moonherd.core.json")
local process = require("tests.support.process")

-- The first target finishes, and the second stays.
local WORK = "mkdir once 2>/dev/null || { echo $$ >pid; touch up; exec sleep 600; }"
local BUSY = Project.plan('io.open("up", "w"):close() while true do end')

describe("a signal", function()
  for name, status in pairs({ sigint = 130, sigterm = 143, sighup = 129 }) do
    it(name .. " stops the work, and leaves whole JSON and the rerun file", function()
      local project = Project.new()
      local running =
        project:start({ "command", "run", WORK, "-t", "web", "-c", "1", "--format", "json" })
      project:wait_for("up")
      running:signal(name)
      local run = running:wait()
      local items = assert(json.decode(run.stdout)).items
      assert.same(
        { status, "success", "moonherd/interrupted", "moonherd/not-started" },
        { run.status, items[1].status, items[2].value._error.kind, items[3].value._error.kind }
      )
      process.wait_until(function()
        return not process.alive(tonumber(project:read("pid")))
      end, "the command to end")
      assert.same(
        { "web2", "web3" },
        project:json({ "inventory", "show", "--rerun", "failure" }).targets
      )
    end)
  end

  it("lets a plan clean up, and reports on the step that it cut", function()
    local body =
      "herd.defer(function() herd.run_command('touch tidy', 'db') end) herd.run_command(%q, 'web')"
    local project = Project.new({ ["p.lua"] = Project.plan(body:format(WORK)) })
    local running = project:start({ "plan", "run", "p.lua", "-c", "1" })
    project:wait_for("up")
    running:signal("sigint")
    local run = running:wait()
    assert.matches(
      "Successful on 1 target: web1\nNot started on 1 target: web3\nInterrupted on 1 target: web2\n",
      run.stdout
    )
    assert.same({ 130, "" }, { run.status, project:read("tidy") })
  end)

  it("that repeats ends a plan that never waits", function()
    local project = Project.new({ ["p.lua"] = BUSY })
    local running = project:start({ "plan", "run", "p.lua" })
    project:wait_for("up")
    process.wait_until(function()
      running:signal("sigint")
      return not running:running()
    end, "the command to end")
    assert.equal(130, running:wait().status)
  end)

  it("SIGTERM alone ends a plan that never waits #long", function()
    local project = Project.new({ ["p.lua"] = BUSY })
    local running = project:start({ "plan", "run", "p.lua" })
    project:wait_for("up")
    running:signal("sigterm")
    assert.equal(143, running:wait().status)
  end)
end)

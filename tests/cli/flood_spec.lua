local Project = require("tests.cli.project")
local fleets = require("tests.support.fleet")
local needs = require("tests.support.needs")

local HOSTS, MOST_KILOBYTES = 100, 500e6 / 1024
local FLOOD = "yes " .. ("x"):rep(99)

---Leaves the command's peak memory in the file "peak", and its exit status in "status".
local MEASURED = [[
measured() {
  moonherd "$@" &
  while now=$(grep VmHWM /proc/$!/status 2>/dev/null); do echo "$now" >peak; sleep 0.05; done
  wait $!
  echo $? >status
}
]]

describe("a hundred hosts that flood #long #plain", function()
  local fleet, project

  before_each(function()
    needs.root()
    fleet = fleet or fleets.start({ hosts = HOSTS })
    local plan = Project.plan(([[
      return { herd.run_command(%q, "fleet", { catch_errors = true }) }]]):format(FLOOD))
    project = setmetatable({ directory = fleet:project({ ["plan.lua"] = plan }) }, Project)
    -- All hosts together still print three times the bound.
    project:write("bolt-project.yaml", "name: spec\noutput-limit: 16000000\n")
  end)

  teardown(function()
    return fleet and fleet:stop()
  end)

  local function check(script, status)
    local opts = { cwd = project.directory, env = project:environment(), timeout = 600 }
    local run = require("tests.support.process").run({ "bash", "-c", MEASURED .. script }, opts)
    assert.equal(status, tonumber(project:read("status")), run.stderr)
    local peak = tonumber(project:read("peak"):match("%d+"))
    assert.is_true(peak < MOST_KILOBYTES, peak .. " kB")
    return tonumber(run.stdout)
  end

  local COMMAND = ("measured command run '%s' -t fleet "):format(FLOOD)

  for _, flags in ipairs({ "", "--format json", "--verbose --events /dev/null --report report" }) do
    it("are all shown, in bounded memory, with '" .. flags .. "'", function()
      assert.is_true(check(COMMAND .. flags .. " | wc -c", 1) > HOSTS * 16e6)
    end)
  end

  it("are folded in bounded memory", function()
    local size = check(COMMAND .. "--fold | wc -c", 1)
    assert.is_true(size > 16e6 and size < 2 * 16e6)
  end)

  it("are a plan's value in bounded memory", function()
    assert.is_true(check("measured plan run plan.lua | wc -c", 0) > HOSTS * 16e6)
  end)

  it("fail a plan in bounded memory, with all that records it", function()
    project:write("fails.lua", Project.plan(('herd.run_command(%q, "fleet")'):format(FLOOD)))
    local flags = "--format json --events /dev/null --report report --otlp trace --log-file log"
    assert.is_true(check("measured plan run fails.lua " .. flags .. " | wc -c", 1) > HOSTS * 16e6)
  end)

  it("stream to a paused reader in bounded memory, until their timeout", function()
    local reader =
      "{ until [ -e .rerun.json ] && grep -q failure .rerun.json; do sleep 1; done; wc -c; }"
    assert.is_true(check(COMMAND .. "--stream --timeout 30 | " .. reader, 1) > 0)
  end)
end)

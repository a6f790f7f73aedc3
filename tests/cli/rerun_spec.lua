local Project = require("tests.cli.project")
local files = require("tests.support.files")

local function rerun(project, ...)
  local shown, run = project:json({ "command", "run", "true", "--rerun", "failure", ... })
  local names = {}
  for i, item in ipairs(shown.items or {}) do
    names[i] = item.target
  end
  return table.concat(names, " "), run
end

---The plan ends its own process, as `kill -9` would.
local function kill_a_run(project, before, ...)
  local body = before .. ' local uv = require("luv") uv.kill(uv.os_getpid(), "sigkill")'
  project:write("die.lua", Project.plan(body))
  assert.not_equal(0, project:run({ "plan", "run", "die.lua", "-t", "web", ... }).status)
end

describe("--rerun after a run was killed", function()
  local project
  before_each(function()
    project = Project.new()
    project:run({ "command", "run", "false", "-t", "db1" })
  end)

  for moment, before in pairs({
    ["before its first step"] = "",
    ["after a step"] = 'herd.run_command("true", params.targets)',
  }) do
    it("refuses the older run's hosts, if that was " .. moment, function()
      kill_a_run(project, before)
      for _ = 1, 2 do
        local names, run = rerun(project)
        assert.same({ "", 1 }, { names, run.status })
        assert.matches("was cut off.* add %-%-from%-run %x+", run.stdout)
      end
    end)
  end

  it("refuses in a shard too, until that has run", function()
    kill_a_run(project, "")
    assert.equal(1, select(2, rerun(project, "--shard", "1/1")).status)
    project:run({ "command", "run", "false", "-t", "web2", "--shard", "1/1" })
    assert.equal("web2", (rerun(project, "--shard", "1/1")))
  end)

  it("works again after the next run, which leaves no marker", function()
    kill_a_run(project, "")
    project:run({ "command", "run", "false", "-t", "web3" })
    assert.equal("web3", (rerun(project)))
    assert.not_matches("begun", table.concat(files.list(project.directory), " "))
  end)

  it("is not put off by a dry run, or by one that reached no target", function()
    kill_a_run(project, "", "--noop")
    assert.equal(1, project:run({ "command", "run", "true", "-t", "nothing*" }).status)
    assert.equal("db1", (rerun(project)))
  end)
end)

describe("--rerun of a plan that names its own targets", function()
  it("narrows its patterns, and lets it delegate", function()
    local project = Project.new({
      ["roll.lua"] = [[require("moonherd").play({ targets = "web", gather_facts = false,
        tasks = { { "echo $MOONHERD_HOST >>drained", delegate_to = "db1" } } })]],
    })
    project:run({ "command", "run", "false", "-t", "web2" })
    assert.equal(0, project:run({ "plan", "run", "roll.lua", "--rerun", "failure" }).status)
    assert.equal("web2\n", project:read("drained"))
  end)
end)

describe("the rerun file", function()
  it("is read as release 0.1.0 wrote it", function()
    local project = Project.new()
    local lines = '[{"target":"web1","status":"success"},\n{"target":"db1","status":"failure"}]\n'
    project:write(".rerun.json", lines)
    assert.equal("db1", (rerun(project)))
  end)

  it("keeps any name exactly, whatever a plan sets in lua-cjson", function()
    local name = 'é/"\\🔑'
    local project = Project.new({
      ["inventory.yaml"] = ("config: { transport: local }\ntargets: [{ name: '%s' }]"):format(name),
      ["p.lua"] = Project.plan(
        'require("cjson").encode_max_depth(1) return herd.run_command("false", "all")'
      ),
    })
    project:run({ "plan", "run", "p.lua" })
    assert.equal(name, (rerun(project)))
  end)

  it("is refused unless it holds a list of targets", function()
    local project = Project.new()
    for content, why in pairs({ ["[{"] = "not JSON", ["{}"] = "a list", ["[1]"] = "entry 1" }) do
      project:write(".rerun.json", content)
      local _, run = rerun(project)
      assert.matches("Cannot read the rerun file.*" .. why, run.stdout)
    end
  end)
end)

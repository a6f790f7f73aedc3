local Project = require("tests.cli.project")

local function with_plan(body)
  return Project.new({ ["plans/p.lua"] = Project.plan(body) })
end

local function failed_names(project)
  return project:json({ "inventory", "show", "--rerun", "failure" }).targets
end

describe("plan run", function()
  it("has Bolt's shape in a pipe", function()
    local project = with_plan([[
      herd.run_command("true", params.targets)
      herd.without_default_logging(function() herd.run_command("echo hidden", "db") print("said", 1) end)
      herd.out.verbose("hidden")
      return { ok = true }]])
    local run = project:run({ "plan", "run", "shop::p", "-t", "web" })
    assert.equal('said\t1\n{\n  "ok": true\n}\n', run.stdout)
    assert.equal(
      "Starting: plan shop::p\nStarting: command 'true' on web1, web2, web3\n"
        .. "Finished: command 'true' with 0 failures in N sec\nFinished: plan shop::p in N sec\n",
      (run.stderr:gsub("%d+%.%d%d", "N"))
    )
  end)

  it("keeps stdout for the value under --format json", function()
    local run = with_plan('print("a") herd.out.message("b")'):run({
      "plan",
      "run",
      "plans/p.lua",
      "--format=json",
    })
    assert.same({ status = 0, stdout = "null\n", stderr = "a\nb\n" }, run)
  end)

  it("shows a mistake's place, and a traceback only when asked", function()
    local project = with_plan("local x = params.nothing.deeper")
    local run = project:run({ "plan", "run", "shop::p" })
    assert.matches("plans/p.lua:2: attempt to index", run.stderr, 1, true)
    assert.not_matches("traceback", run.stderr)
    assert.equal(1, run.status)
    assert.matches("traceback", project:run({ "plan", "run", "shop::p", "--trace" }).stderr)
  end)

  it("shows what failed inside parallelize, and keeps the hosts that never started", function()
    local project = with_plan([[
      herd.parallelize(herd.get_targets(params.targets), function(target)
        herd.defer(function() target:run_command("true") end)
        target:run_command(target.name == "web2" and "echo broken; false" or "true")
      end, { limit = 1, max_failures = 0 })]])
    local run = project:run({ "plan", "run", "shop::p", "-t", "web" })
    assert.matches("Failed on web2:\n  The command failed with exit code 1\n  broken\n", run.stdout)
    assert.matches(
      "To retry 2 targets: moonherd plan run shop::p --rerun failure",
      run.stderr,
      1,
      true
    )
    assert.same({ "web2", "web3" }, failed_names(project))
  end)

  it("leaves the rerun file alone when it fails before any host", function()
    local project = with_plan('herd.fail_plan("no")')
    project:run({ "command", "run", "false", "-t", "db" })
    assert.equal("bolt/plan-failure", project:json({ "plan", "run", "shop::p", "-t", "web" }).kind)
    assert.same({ "db1" }, failed_names(project))
  end)

  it("keeps the unreached hosts of a targets= parameter", function()
    local project = with_plan('herd.run_command("true", "web1") error("no")')
    project:run({ "plan", "run", "shop::p", "targets=web" })
    assert.same({ "web2", "web3" }, failed_names(project))
  end)

  it("makes a Sensitive parameter secret, however it is given", function()
    local project = Project.new({
      ["p.lua"] = [[return require("moonherd").plan({
        parameters = { key = "Sensitive[String]" }, run = function(params) return params.key end })]],
    })
    for _, argument in ipairs({ "key=hunter2", '--params={"key":"hunter2"}' }) do
      assert.equal(
        "Sensitive [value redacted]",
        (project:json({ "plan", "run", "p.lua", argument }))
      )
    end
  end)

  it("shows a play's steps and recap once, and keeps the hosts that it never started", function()
    local project = with_plan(([[
      return herd.play({ targets = params.targets, serial = 1, max_failures = 0, catch_errors = true,
        tasks = { { name = "make", %q } } })]]):format(Project.FIRST_ONLY))
    local run = project:run({ "plan", "run", "shop::p", "-t", "web" })
    assert.not_matches("Starting: command", run.stderr)
    assert.not_matches("{", run.stdout)
    assert.same({ "web2", "web3" }, failed_names(project))
  end)

  it("never advises a retry that would make another host the plan's target", function()
    local project = with_plan([[
      herd.run_command("false", "db", { catch_errors = true })
      herd.run_command("false", params.targets)]])
    assert.matches(
      "To retry 3 targets",
      project:run({ "plan", "run", "shop::p", "-t", "web" }).stderr
    )
    assert.same({ "web1", "web2", "web3" }, failed_names(project))
    project = with_plan('herd.run_command("false", "db")')
    assert.not_matches("To retry", project:run({ "plan", "run", "shop::p", "-t", "web" }).stderr)
  end)

  it("refuses targets that it would have to drop", function()
    local project = Project.new({ ["p.lua"] = 'return require("moonherd").plan({ run = print })' })
    assert.matches(
      "cannot be given targets",
      project:run({ "plan", "run", "p.lua", "-t", "web" }).stderr
    )
  end)

  it("stops at --timeout, and says how far it came", function()
    local project = with_plan('herd.run_command("sleep 600", "web")')
    local err = project:json({ "plan", "run", "shop::p", "--timeout", "0.5", "-c", "1" })
    assert.equal("moonherd/timeout", err.kind)
    assert.equal("moonherd/not-started", err.details.result_set[3].value._error.kind)
  end)

  it("gives the value of a plan that a script returns, even none", function()
    local project = Project.new()
    project:write(
      "it.lua",
      'local new = require("moonherd").plan return new({ run = function() end })'
    )
    assert.equal("null\n", project:run({ "plan", "run", "it.lua", "--format", "json" }).stdout)
  end)

  it("reads a plan that Windows saved as UTF-16", function()
    local project = Project.new()
    project:write("it.lua", "\xFF\xFE" .. ("return 'hi'\r\n"):gsub(".", "%0\0"))
    assert.equal("hi", (project:json({ "plan", "run", "it.lua" })))
  end)

  it("gives a plan lua-cjson, with the same null", function()
    local project = Project.new()
    project:write(
      "it.lua",
      Project.plan([[
      local said = herd.run_command("echo '[null]'", "db").first
      local cjson = require("cjson")
      return { cjson.encode(said.json), cjson.decode(said.text)[1] == herd.null }]])
    )
    local value = project:json({ "plan", "run", "it.lua" })
    assert.same({ "[null]", true }, value)
  end)

  it("lets actions wait inside a library's coroutines", function()
    local project = with_plan(
      'return _G.coroutine.wrap(function() return herd.run_command("echo a", "db")[1].text end)()'
    )
    assert.equal("a", (project:json({ "plan", "run", "shop::p" })))
  end)
end)

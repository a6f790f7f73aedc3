local Project = require("tests.cli.project")
local files = require("tests.support.files")
local json = require("moonherd.core.json")
local postgres = require("tests.support.postgres")
local process = require("tests.support.process")

local function statuses(run)
  local by_name = {}
  for _, host in ipairs(run.hosts) do
    by_name[host.target] = host.status
  end
  return by_name
end

local function succeeds(run)
  assert.equal(0, run.status, run.stderr)
  return run
end

local function runs(project)
  return project:json({ "runs", "list" }).runs
end

local ROLLOUT = [[
herd.play({ targets = params.targets, serial = 1, gather_facts = false, lock = "web", tasks = {
  "true",
  function(target) target:run_command(target.name == "web2" and "touch held; sleep 60" or "true") end,
} })]]

postgres.on_both(describe, function(new_store)
  local function project_on_store(tree, settings)
    local project = Project.new(tree)
    project:write("bolt-project.yaml", ("store: %q\n%s"):format(new_store(), settings or ""))
    runs(project) -- Makes the tables, which is slow enough to have a first run set aside.
    return project
  end

  it("records runs, and reruns an earlier one #plain", function()
    local project = project_on_store()
    project:run({ "command", "run", Project.FIRST_ONLY, "-t", "web", "-c", "1" })
    succeeds(project:run({ "command", "run", "true", "-t", "db", "--noop" }))
    local list = runs(project)
    assert.same({ "success", true }, { list[1].status, list[1].noop })
    assert.same({ success = 1, failure = 2, unfinished = 0 }, list[2].counts)

    local run = project:json({ "runs", "show", list[2].id:sub(1, 8):upper() })
    assert.same({ web1 = "success", web2 = "failure", web3 = "failure" }, statuses(run))
    assert.same({ "failure", project.directory }, { run.status, run.directory })
    assert.matches("^moonherd command run 'mkdir once.*%-t web %-c 1$", run.command)
    local again =
      project:run({ "command", "run", "true", "--rerun", "failure", "--from-run", run.id })
    assert.matches("Successful on 2 targets: web2,web3", again.stdout)
  end)

  it(
    "tells a live run from a killed one, whose lock is free and whose hosts can be finished",
    function()
      local project = project_on_store({
        ["roll.lua"] = Project.plan(ROLLOUT),
        ["other.lua"] = Project.plan(
          'herd.play({ targets = "db", lock = "web", tasks = { "touch db" } })'
        ),
      })
      local rollout <close> = project:start({ "plan", "run", "roll.lua", "-t", "web" })
      project:wait_for("held")
      local live = process.wait_until(function()
        local run = runs(project)[1]
        return run and run.counts.success == 1 and run
      end)
      assert.equal("running", live.status)
      local refusal = project:run({ "plan", "run", "other.lua", "--no-save-history" }).stderr
      assert.matches(
        ("pid %d.* for the play 'web' in run %s"):format(rollout.pid, live.id),
        refusal
      )
      assert.is_false(files.exists(project.directory .. "/db"))
      assert.same({}, project:json({ "runs", "prune", "--keep", "0" }).removed)
      local rerun = { "command", "run", "true", "--rerun", "failure", "--from-run", live.id }
      assert.matches("still going on", project:run(rerun).stderr)

      rollout:stop()
      local killed = process.wait_until(function()
        local run = project:json({ "runs", "show" })
        return run.status == "killed" and run
      end)
      assert.same({ web1 = "success", web2 = "unfinished", web3 = "unfinished" }, statuses(killed))
      assert.matches("Successful on 2 targets: web2,web3", project:run(rerun).stdout)
      succeeds(project:run({ "plan", "run", "other.lua" }))
      assert.same({ live.id }, project:json({ "runs", "prune", "--keep", "2" }).removed)
    end
  )

  it("keeps a bounded number, and prunes by age #plain", function()
    local project = project_on_store({}, "history-limit: 2\n")
    for i = 1, 3 do
      project:run({ "command", "run", ": " .. i, "-t", "db" })
      runs(project)
    end
    assert.equal(2, #runs(project))
    assert.same({}, project:json({ "runs", "prune", "--older-than", "1d" }).removed)
    assert.equal(2, #project:json({ "runs", "prune", "--keep", "0", "--noop" }).removed)
    assert.matches(": 3", runs(project)[1].command)
  end)
end)

describe("the history #plain", function()
  it("and all the files hold no secret, and are private", function()
    local project = Project.new({
      ["p.lua"] = [[
        local herd = require("moonherd")
        return herd.plan({
          parameters = { targets = "TargetSpec", key = "Sensitive[String]", db_password = "String", tag = "String" },
          run = function(params)
            herd.run_command("echo " .. params.key, params.targets, { sensitive = true })
            herd.run_command("echo https://me:hunter$((1+1))@example.com; : ftp://me:hunter3@x", "db")
          end,
        })]],
      ["tasks/t.sh"] = "#!/bin/sh\necho {}",
      ["tasks/t.json"] = '{"parameters": {"key": {"sensitive": true}, "tag": {}}}',
      ["run.html"] = "readable",
    })
    -- stylua: ignore
    succeeds(project:run({
      "plan", "run", "p.lua", "key=hunter4", "db_password=hunter5", "tag=v7", "-p", "hunter6",
      "--sudo-password=hunter7", "-t", "web1,local://me:hunter8@localhost",
      "--events", "run.jsonl", "--otlp", "run.json", "--report", "run.html",
    }))
    assert.equal("v7", project:json({ "runs", "show" }).parameters.tag)
    succeeds(
      project:sh([[moonherd task run shop::t --params '{"key":"hunter9","tag":"v8"}' -t db]])
    )
    assert.equal("v8", project:json({ "runs", "show" }).parameters.tag)
    for _, name in ipairs({ "run.jsonl", "run.json", "run.html", ".moonherd/store.db.history-wal" }) do
      assert.is_nil(project:read(name):match("hunter."), name)
      assert.equal("600", files.mode(project.directory .. "/" .. name))
    end
  end)

  it("and all the files hide the secrets that come back as plain text", function()
    local project = Project.new({
      ["p.lua"] = [[
        local herd = require("moonherd")
        return herd.plan({
          parameters = { key = "Sensitive[String]", db_password = "String" },
          run = function(params)
            herd.run_command({ "echo", params.db_password, "hunter3" }, "db")
            herd.run_task("shop::t", "db", { key = "hunter4\nhunter5", tag = "plain" })
            herd.run_command("printf hunte; sleep 0.1; printf r1", "db")
            herd.fail_plan("refused " .. params.key:unwrap())
          end,
        })]],
      ["tasks/t.sh"] = '#!/bin/sh\ncat >&2; echo "$PT_tag $PT_key"',
      ["tasks/t.json"] = '{"parameters": {"key": {"sensitive": true}, "tag": {}}}',
    })
    -- stylua: ignore
    project:run({
      "plan", "run", "p.lua", "key=hunter1", [[db_password=a'"hunter2]], "-p", "hunter3", "--stream",
      "--events", "run.jsonl", "--otlp", "run.json", "--report", "run.html",
    })
    assert.matches("refused Sensitive", project:json({ "runs", "show" }).error.msg)
    assert.matches('"plain Sensitive', project:read("run.html"))
    assert.matches('"bytes":"Sensitive %[value redacted%]"', project:read("run.jsonl"))
    for _, name in ipairs({ "run.jsonl", "run.json", "run.html", ".moonherd/store.db.history-wal" }) do
      assert.is_nil(project:read(name):match("ter%d"), name)
    end
  end)

  it("notes a cancelled run, and completes its files", function()
    local project = Project.new()
    local command = { "command", "run", "touch held; sleep 60", "-t", "db", "--otlp", "trace" }
    local run <close> = project:start(command)
    project:wait_for("held")
    run:signal("sigterm")
    assert.equal(143, run:wait().status)
    local cancelled = project:json({ "runs", "show" })
    assert.same({ "cancelled", { db1 = "unfinished" } }, { cancelled.status, statuses(cancelled) })
    assert.is_table(json.decode(project:read("trace")).resourceSpans)
  end)

  it("leaves nothing in the working directory when there is no project", function()
    local cwd = files.scratch()
    succeeds(process.moonherd({ "command", "run", ": one-off", "-t", "localhost" }, { cwd = cwd }))
    assert.same({}, files.list(cwd))
    assert.matches("one%-off", process.moonherd({ "runs", "list" }).stdout)
  end)

  it("keeps its log from run to run, and folds it in once it is long", function()
    local project, log = Project.new(), ".moonherd/store.db.history-wal"
    runs(project)
    local command = { "command", "run", ": " .. ("x"):rep(100000), "-t", "db" }
    local count = 0
    while files.exists(project.directory .. "/" .. log) and count < 10 do
      count = count + 1
      succeeds(project:run(command))
    end
    assert.is_true(count > 1 and count < 10)
    assert.equal(count, #runs(project))
  end)

  it("leaves out a parameter that is very large", function()
    local project = Project.new({
      ["tasks/any.sh"] = "#!/bin/sh\n",
      ["tasks/any.json"] = '{"parameters": {"large": {}, "small": {}}}',
      ["p.json"] = json.encode({ large = { ("x"):rep(70000) }, small = { 1 } }),
    })
    runs(project)
    succeeds(project:run({ "task", "run", "shop::any", "--params", "@p.json", "-t", "db" }))
    assert.same({ large = "[70004 bytes left out]", small = { 1 } }, runs(project)[1].parameters)
  end)

  it("says what is wrong with a request", function()
    local project = Project.new()
    for expected, line in pairs({
      ["no run '%%'"] = { "runs", "show", "%" },
      ["%-%-keep or %-%-older%-than"] = { "runs", "prune" },
      ["needs %-%-rerun"] = { "command", "run", "true", "-t", "db", "--from-run", "last" },
    }) do
      assert.matches(expected, project:run(line).stderr)
    end
  end)
end)

describe("a run", function()
  local COMMAND = { "command", "run", "true", "-t", "db" }

  it("succeeds if the store cannot be written, and is recorded once it can #plain", function()
    local project = Project.new({ ["bolt-project.yaml"] = "store: state/db\n", state = "a file" })
    assert.matches("joins the history once", succeeds(project:run(COMMAND)).stderr)
    os.remove(project.directory .. "/state")
    assert.equal("success", runs(project)[1].status)
  end)

  it("does not wait for a store that another process has locked #plain", function()
    local project = Project.new()
    runs(project)
    local hold = "import sqlite3, time; db = sqlite3.connect('.moonherd/store.db.history'); "
      .. "db.execute('BEGIN IMMEDIATE'); open('held', 'w'); time.sleep(600)"
    local holder <close> = process.start(
      { "/usr/bin/python3", "-c", hold },
      { cwd = project.directory }
    )
    project:wait_for("held")
    succeeds(project:run(COMMAND))
    holder:stop()
    assert.equal("success", runs(project)[1].status)
  end)

  it("is recorded as it goes by a store that comes back #plain", function()
    local project = Project.new({ ["bolt-project.yaml"] = "store: state/db\n", state = "a file" })
    local wait = "rm state; until moonherd runs list | grep -q ' running '; do sleep 0.05; done"
    succeeds(project:sh(('moonherd command run "%s" -t db'):format(wait)))
    assert.equal("success", runs(project)[1].status)
  end)

  it("shows as running again after the server has restarted #plain", function()
    local project = Project.new({ ["bolt-project.yaml"] = ("store: %q"):format(postgres.url()) })
    local function is_running()
      return (runs(project)[1] or {}).status == "running"
    end
    local _ <close> = project:start({ "command", "run", "sleep 600", "-t", "db" })
    process.wait_until(is_running, "the run's record")
    postgres.crash()
    postgres.recover()
    process.wait_until(is_running, "the run's claim")
  end)

  it("is recorded by a distant server although it is a short shard #plain", function()
    local url, relay = postgres.url(), require("tests.support.relay").start(postgres.start(), 150)
    local distant = url:gsub(":%d+/", ":" .. relay.port .. "/")
    succeeds(Project.new():run({ "--store", distant, "--shard", "1/1", table.unpack(COMMAND) }))
    local elsewhere = Project.new({ ["bolt-project.yaml"] = ("store: %q"):format(url) })
    assert.equal("success", runs(elsewhere)[1].status)
  end)

  it("does not wait for a server that never answers, which other commands give up on", function()
    local port, project = process.free_port(), Project.new()
    local listen =
      "import socket, time; s = socket.create_server(('127.0.0.1', %d)); time.sleep(600)"
    local server <close> = process.start({ "/usr/bin/python3", "-c", listen:format(port) })
    process.wait_for_port(port, server)
    local store = ("--store=postgres://127.0.0.1:%d/db?connect_timeout="):format(port)
    local run = succeeds(project:run({ store .. 600, table.unpack(COMMAND) }))
    assert.matches("joins the history with the project's next command", run.stderr)
    assert.matches("did not answer in time", project:run({ "runs", "list", store .. 1 }).stderr)
  end)
end)

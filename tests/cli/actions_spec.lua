local Project = require("tests.cli.project")
local files = require("tests.support.files")

local function names(document)
  local list = {}
  for i, item in ipairs(document.items) do
    list[i] = item.target
  end
  table.sort(list)
  return table.concat(list, " ")
end

describe("an action's command", function()
  local project
  before_each(function()
    project = Project.new()
  end)

  it("has Bolt's shape in a pipe, with progress on stderr", function()
    local run = project:run({ "command", "run", Project.FIRST_ONLY, "-t", "web1,db1", "-c", "1" })
    assert.equal(
      "Finished on web1:\n  made\nFailed on db1:\n  The command failed with exit code 1\n"
        .. "Successful on 1 target: web1\nFailed on 1 target: db1\nRan on 2 targets in N sec\n",
      (run.stdout:gsub("%d+%.%d%d", "N"))
    )
    assert.matches("^Started on web1...\nStarted on db1...\nTo retry 1 target: ", run.stderr)
    assert.equal(1, run.status)
  end)

  it("writes any bytes as valid JSON", function()
    local document, run =
      project:json({ "command", "run", [[printf 'a\0b\377\302\233']], "-t", "db" })
    assert.equal("a\0b\\xFF\u{9B}", document.items[1].value.stdout)
    assert.not_matches("\u{9B}", run.stdout)
    assert.same({ 1, 0, "" }, { document.target_count, run.status, run.stderr })
  end)

  it("writes a fatal error as JSON, and tells of it on stderr", function()
    local document, run = project:json({ "script", "run", "absent.sh", "-t", "web" })
    assert.same({ "bolt/file-error", 1 }, { document._error.kind, run.status })
    assert.matches("absent.sh", run.stderr)
    assert.equal("bolt/cli-error", project:json({ "command", "run", "true" }).kind)
  end)

  it("passes arguments and variables to a script", function()
    project:write("s.sh", '#!/bin/sh\necho "$1|$2|$K"')
    local args = { "script", "run", "s.sh", "a b", "-t", "db", "--env-var", "K=v=w", "--", "-x" }
    assert.equal("a b|-x|v=w\n", project:json(args).items[1].value.stdout)
  end)

  it("reads targets and commands from files and stdin, as people save them", function()
    project:write("hosts", "\u{FEFF}web1\r\n\r\n# web2 is away\r\ndb1  # the primary\r\n")
    local document = project:json({ "command", "run", "-", "-t", "@hosts" }, "echo a\r\necho b\r\n")
    assert.same({ "db1 web1", "a\nb\n" }, { names(document), document.items[1].value.stdout })
    assert.matches("Only one", project:run({ "command", "run", "-", "-t", "-" }).stderr)
  end)

  it("narrows the targets", function()
    local function chosen(...)
      return names(project:json({ "command", "run", "true", "-t", "all", ... }))
    end
    assert.equal("web1 web3", chosen("--limit", "web,!web2"))
    assert.equal("db1", chosen("--where", "vars.role=back"))
    local both = chosen("--shard", "1/2") .. chosen("--shard", "2/2")
    assert.equal(#"db1web1web2web3", #both:gsub(" ", ""))
  end)

  it("reruns the failed, and a dry run neither runs nor forgets them", function()
    project:run({ "command", "run", Project.FIRST_ONLY, "-t", "web", "-c", "1" })
    local dry = project:run({ "command", "run", "touch ran", "-t", "all", "--noop" })
    assert.matches("Skipped (dry run) on 4 targets", dry.stdout, 1, true)
    assert.is_false(files.exists(project.directory .. "/ran"))
    local again =
      project:json({ "command", "run", "true", "--rerun", "failure", "--limit", "!web3" })
    assert.equal("web2", names(again))
  end)

  it("names a broken rerun file", function()
    project:write(".rerun.json", '[{"target": "web1"}]')
    local run = project:run({ "command", "run", "true", "--rerun", "all" })
    assert.matches(".rerun.json: entry 1 lacks", run.stderr, 1, true)
  end)

  it("streams whole lines", function()
    local script = "printf 'o'; printf 'ne\\n'; printf two >&2"
    local run = project:run({ "command", "run", script, "-t", "db1", "--stream", "--fold" })
    assert.matches("^%[db1%] out: one\n%[db1%] err: two\nFinished on db1\n\nSucc", run.stdout)
  end)

  it("folds the failures that differ only in their host", function()
    local run = project:run({ "command", "run", "true", "-t", "ssh://127.0.0.[1:2]:1", "--fold" })
    assert.matches(
      "^Failed on [^\n]*%(2%):\n  Failed to connect to <target>: <target>:1:",
      run.stdout
    )
  end)

  it("stops a target at --timeout", function()
    local document =
      project:json({ "command", "run", "sleep 600", "-t", "db", "--timeout", "0.05" })
    assert.equal("moonherd/timeout", document.items[1].value._error.kind)
  end)

  it("uploads and downloads", function()
    project:write("a", "content")
    local copy = project.directory .. "/b"
    assert.equal(
      0,
      project:run({ "file", "upload", "a", copy, "-t", "db", "--mode", "0600" }).status
    )
    assert.equal("600", files.mode(copy))
    local run = project:run({ "file", "download", copy, "got", "-t", "web", "--fold" })
    assert.matches("^Finished on web%[1:3%] %(3%):\n  Downloaded '<target>:", run.stdout)
    assert.equal("content", project:read("got/web2/b"))
  end)

  it("gives a task its parameters, by type or as JSON", function()
    project:write("tasks/echo.sh", "#!/bin/sh\ncat")
    project:write(
      "tasks/echo.json",
      '{"parameters": {"s": {"type": "String"}, "n": {"type": "Integer"}}}'
    )
    local value =
      project:json({ "task", "run", "shop::echo", "s=80", "n=80", "-t", "db" }).items[1].value
    assert.same({ "80", 80 }, { value.s, value.n })
    local args = { "task", "run", "shop::echo", "--params", "-", "-t", "db" }
    assert.equal("x", project:json(args, '{"s": "x", "n": 1}').items[1].value.s)
    local broken = project:run(args, '{"s": hunter2}')
    assert.matches("--params must be a JSON object", broken.stderr, 1, true)
    assert.not_matches("hunter", broken.stderr)
    args[5] = "@bolt-project.yaml"
    assert.matches("^bolt%-project.yaml must be a JSON object: line 1", project:run(args).stderr)
  end)

  it("takes its format and its logs from the project", function()
    project:write(
      "bolt-project.yaml",
      "format: json\nlog: { run.log: { level: info } }\ncolour: true"
    )
    local run = project:run({ "command", "run", "true", "-t", "db" })
    assert.matches('^{ "items"', run.stdout)
    assert.matches("warning: .*colour", run.stderr)
    assert.matches("INFO  Starting: command 'true' on db1\n", project:read("run.log"))
    assert.equal("600", files.mode(project.directory .. "/run.log"))
  end)

  it("keeps the passwords that it knows out of a log file", function()
    local command = "echo flagged-secret ftp://app:in-a-url@db"
    local flags = { "--password", "flagged-secret", "--log-file", "run.log" }
    project:run({ "command", "run", command, "-t", "db", table.unpack(flags) })
    local log = project:read("run.log")
    assert.matches("command 'echo Sensitive [value redacted] ftp://app@db'", log, 1, true)
    assert.not_matches("flagged%-secret", log)
  end)

  it("says when the inventory beats a flag", function()
    project:write("inventory.yaml", "config: { local: { tmpdir: /var/tmp } }")
    local run = project:run({ "command", "run", "true", "-t", "localhost", "--tmpdir", "/tmp" })
    assert.matches("--tmpdir does not apply to localhost", run.stderr, 1, true)
  end)

  it("keeps passwords out of the process list, the output, the log and the rerun file", function()
    local running = project:start({
      "command",
      "run",
      "touch up; until [ -e go ]; do sleep 0.02; done; false",
      "-t",
      "local://me:hunter1@here",
      "-p",
      "hunter2",
      "--sudo-password=hunter3",
      "--env-var",
      "K=hunter4",
      "--log-level",
      "trace",
      "--log-file",
      "log",
    })
    project:wait_for("up")
    local seen = files.read(("/proc/%d/cmdline"):format(running.pid))
    project:write("go", "")
    local run = running:wait()
    for _, text in ipairs({
      seen,
      run.stdout,
      run.stderr,
      project:read("log"),
      (project:read(".rerun.json"):gsub("\\/", "/")),
    }) do
      assert.matches("local://me", text)
      assert.not_matches("hunter", text)
    end
  end)

  it("finishes its work, and says so, when the pipe closes", function()
    local run = project:sh([[
      moonherd command run 'until [ -e go ]; do sleep 0.02; done; echo >>ran' -t web -c 1 |
        { exec <&-; touch go; }
      exit ${PIPESTATUS[0]}]])
    assert.same({ 141, "\n\n\n" }, { run.status, project:read("ran") })
    assert.equal(
      "Cannot write the output: broken pipe\n",
      (run.stderr:gsub("Started on %w+...\n", ""))
    )
  end)

  it("ends an endless stream when the pipe closes", function()
    local run =
      project:sh("moonherd command run yes -t db --stream | head -1; exit ${PIPESTATUS[0]}")
    assert.same({
      status = 141,
      stdout = "[db1] out: y\n",
      stderr = "Started on db1...\nCannot write the output: broken pipe\n",
    }, run)
  end)

  it("keeps what a plan writes out of the JSON document", function()
    project:write("plan.lua", Project.plan('io.write("a\\n") io.stdout:write("b\\n") return 1'))
    local value, run = project:json({ "plan", "run", "plan.lua" })
    assert.equal(1, value)
    assert.equal("a\nb\n", run.stderr)
  end)

  it("works without stdin and stderr, and fails without stdout", function()
    assert.equal(0, project:sh("moonherd command run true -t db <&- 2>&-").status)
    assert.equal(1, project:sh("moonherd command run true -t db >&-").status)
  end)

  it("fails when the disk is full", function()
    local run = project:sh("moonherd command run true -t db >/dev/full")
    assert.equal(1, run.status)
    assert.matches("Cannot write the output: no space left", run.stderr)
  end)
end)

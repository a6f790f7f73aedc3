local Project = require("tests.cli.project")
local files = require("tests.support.files")
local json = require("moonherd.core.json")
local needs = require("tests.support.needs")
local process = require("tests.support.process")

local PLACEHOLDER = require("moonherd.secrets.sensitive").PLACEHOLDER

local function count(text, pattern)
  return select(2, text:gsub(pattern, ""))
end

local function with_plan(body)
  return Project.new({ ["plan.lua"] = Project.plan(body) })
end

describe("a paused reader", function()
  ---Writes more than a pipe holds, and then needs a timeout and a cleanup.
  local WORK = [[
    herd.defer(function() herd.run_command("echo tidy; touch tidied", "db") end)
    for i = 1, 3000 do %s(("x"):rep(95) .. ("%%04d"):format(i) .. "\n") end
    local set = herd.run_command("sleep 600", "db", { timeout = 0.2, catch_errors = true })
    assert(set[1].error.kind == "moonherd/timeout")]]
  local READER = "{ until [ -e tidied ]; do sleep 0.02; done; cat >read; }"

  for what, case in pairs({
    stdout = { "print", "moonherd plan run plan.lua --stream | %s" },
    ["what io.write wrote"] = { "io.write", "moonherd plan run plan.lua | %s" },
    stderr = { "herd.log.warn", "moonherd plan run plan.lua 2>&1 >/dev/null | %s" },
    ["the events"] = {
      "print",
      "mkfifo fifo; %s <fifo & moonherd plan run plan.lua --events fifo >/dev/null; wait",
    },
  }) do
    it("of " .. what .. " holds back no timeout or cleanup, and loses nothing", function()
      local project = with_plan(WORK:format(case[1]))
      local run = project:sh("set -eo pipefail; " .. case[2]:format(READER))
      assert.equal(0, run.status, run.stderr)
      local lines = 0
      for number in project:read("read"):gmatch("xxx(%d+)") do
        lines = lines + 1
        assert.equal(lines, tonumber(number))
      end
      assert.equal(3000, lines)
    end)
  end

  it("gets stdout and stderr in order, through a descriptor that stays blocking", function()
    local project = with_plan([[
      for i = 1, 2000 do (i % 2 == 0 and print or herd.log.warn)(("x"):rep(95) .. i) end
      local info = ("/proc/%d/fdinfo/1"):format(require("luv").os_getpid())
      herd.run_command("grep flags " .. info .. " >flags; touch tidied", "db")]])
    project:sh("moonherd plan run plan.lua 2>&1 | " .. READER)
    local lines = 0
    for number in project:read("read"):gmatch("xxx(%d+)") do
      lines = lines + 1
      assert.equal(lines, tonumber(number))
    end
    local nonblocking = require("luv").constants.O_NONBLOCK
    assert.same(
      { 2000, 0 },
      { lines, tonumber(project:read("flags"):match("%d+"), 8) & nonblocking }
    )
  end)

  it("at a terminal under Ctrl-S holds back no timeout or cleanup", function()
    local project = with_plan([[
      print("ready")
      herd.run_command("until [ -e go ]; do sleep 0.02; done", "db")
    ]] .. WORK:format("print"))
    local terminal = project:terminal("moonherd plan run plan.lua")
    terminal:wait_for("ready")
    terminal:press("C-s")
    project:write("go", "")
    project:wait_for("tidied")
    assert.not_matches("x3000", terminal:screen())
    terminal:press("C-q")
    terminal:wait_for("x3000")
    assert.equal(0, terminal:wait())
    terminal:close()
  end)

  it("does not keep us past a signal, which cleans up first #plain", function()
    local project = with_plan([[
      herd.defer(function() herd.run_command("touch tidied", "db") end)
      print(("x"):rep(4 << 20))
      herd.run_command("touch began; sleep 600", "db")]])
    local run = project:sh([[
      mkfifo fifo; exec 3<>fifo; moonherd plan run plan.lua >fifo &
      until [ -e began ]; do sleep 0.02; done; kill $!; wait $!; echo $?; ls tidied]])
    assert.equal("143\ntidied\n", run.stdout)
    assert.matches("Cannot write the output: its reader took no more", run.stderr)
  end)

  it("gets all that was printed before os.exit", function()
    local project = with_plan([[
      print(("x"):rep(4 << 20)) herd.run_command("touch tidied", "db") os.exit(3)]])
    local run = project:sh("set -o pipefail; moonherd plan run plan.lua | " .. READER)
    assert.same({ 3, (4 << 20) + 1 }, { run.status, #project:read("read") })
  end)
end)

describe("output that is lost", function()
  it("fails the run with a message, when the display raises", function()
    local run = with_plan([[
      require("moonherd.output.views.results").write_block = function() error("not enough memory", 0) end
      herd.run_command("true", "web")]]):run({ "plan", "run", "plan.lua", "--verbose" })
    assert.equal(1, run.status)
    assert.matches("The output is not whole. 'node_result' .*not enough memory", run.stderr)
  end)

  it("fails the run with a message, when stdout is full", function()
    for _, flags in ipairs({ "", "--format json", "--stream" }) do
      local run = Project.new():sh("moonherd command run 'seq 50000' -t db >/dev/full " .. flags)
      assert.equal(1, run.status)
      assert.matches("Cannot write the output: no space", run.stderr)
    end
  end)

  it("is reported by the commands that have no project too", function()
    for _, command in ipairs({ "--version", "help", "help --man", "completion bash" }) do
      local run = Project.new():sh(("moonherd %s >/dev/full"):format(command))
      assert.equal(1, run.status)
      assert.matches("^Cannot write the output: no space[^\n]*\n$", run.stderr)

      run = Project.new():sh(("exec > >(:); wait $!; moonherd %s"):format(command))
      assert.equal(141, run.status)
      assert.equal("", run.stderr)
    end
  end)

  it("fails its target, when the spill file's disk is full #plain", function()
    needs.root()
    local small = files.directory()
    process.check({ "mount", "-t", "tmpfs", "-o", "size=1m", "small", small })
    for _, flags in ipairs({ "", "--stream --format json 2>/dev/null" }) do
      local run = Project.new():sh(
        ("set -o pipefail; TMPDIR=%s moonherd command run 'yes %s | head -c 30000000' -t web %s"):format(
          small,
          ("x"):rep(99),
          flags
        ) .. " | tr , '\\n' | cut -c1-300 | grep -v xxxx"
      )
      assert.equal(1, run.status)
      assert.matches("Could not keep the output in /tmp/.*No space", run.stdout)
    end
  end)
end)

describe("long output", function()
  local SEQ = "seq 30000; echo done >&2"

  it("is whole for a plan, in JSON and when folded", function()
    local expected = process.check("seq 30000")
    local project = with_plan(([[
      local set = herd.run_command(%q, "web")
      assert(#set[1].lines == 30000 and set[2].value.stdout == set[3].stdout)
      return { nested = set }]]):format(SEQ))
    local value = project:json({ "plan", "run", "plan.lua" })
    assert.is_true(value.nested[3].value.stdout == expected)
    assert.is_true(json.decode(project:run({ "plan", "run", "plan.lua" }).stdout) ~= nil)
    local folded = project:run({ "command", "run", "seq 30000", "-t", "web", "--fold" }).stdout
    assert.equal(1, count(folded, "\n  30000\n"))
    assert.matches("^Finished on web%[1:3%] %(3%):\n  1\n  2\n", folded)
  end)

  it("is folded only where all of it is the same", function()
    local command = "seq 30000; mkdir once 2>/dev/null && echo a || echo b; seq 30000"
    local run = Project.new():run({ "command", "run", command, "-t", "web", "--fold" })
    assert.equal(2, count(run.stdout, "Finished on"))
  end)

  it("of a task is a string for a plan, and is shown", function()
    local project = with_plan([[
      local result = herd.run_task("shop::talk", "db")[1]
      assert(type(result.message) == "string" and result.value._output == result.stdout)]])
    files.write_tree(project.directory, { ["tasks/talk.sh"] = "#!/bin/sh\nseq 30000\n" })
    local run = project:run({ "plan", "run", "plan.lua", "--verbose" })
    assert.same({ 0, 1 }, { run.status, count(run.stdout, "\n  30000\n") })
  end)
end)

describe("a known secret", function()
  local PLAN = [[
    local secret = herd.sensitive('wal"nut' .. 4711)
    local opts = { env_vars = { KEY = secret }, catch_errors = true }
    local halves = 'printf %s "${KEY%4711}"; sleep 0.1; echo 4711; seq 20000; echo "$KEY" >&2; false'
    local set = herd.run_command(halves, "db", opts)
    assert(set[1].lines[1] == secret:unwrap())
    print(set[1].lines[1])
    io.write(secret:unwrap(), "\n")
    herd.out.message({ [secret:unwrap()] = { secret:unwrap() } })
    herd.run_command("true", "db", { description = ("x"):rep(188) .. secret:unwrap() })
    herd.fail_plan("no " .. secret:unwrap(), "shop/failed", { set = set })]]

  for _, flags in ipairs({ "--verbose", "--verbose --fold", "--stream", "--format json --stream" }) do
    it("is masked under " .. flags, function()
      local run = with_plan(PLAN):sh("moonherd plan run plan.lua 2>&1 " .. flags)
      assert.matches("no " .. PLACEHOLDER, run.stdout, 1, true)
      assert.is_nil(run.stdout:match("[^\n]?[^\n]?wal.?.?n[^\n]?"))
      assert.is_true(count(run.stdout, "Sensitive") >= 7)
    end)
  end

  it("is masked in the REPL", function()
    local entries =
      's = herd.sensitive("wal\\tnut")\ns:unwrap()\n{ s:unwrap() }\n{ { a = s:unwrap() } }\n'
    local run = Project.new():run({ "repl" }, entries)
    assert.same({ 0, 3 }, { count(run.stdout, "nut"), count(run.stdout, "Sensitive") })
  end)
end)

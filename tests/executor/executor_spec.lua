local Runtime = require("moonherd.runtime")
local files = require("tests.support.files")
local moonherd = require("moonherd")
local process = require("tests.support.process")
local transports = require("moonherd.transport")

local function inventory(count, transport)
  local targets = {}
  for i = 1, count do
    targets[i] = { name = "t" .. i, uri = "t" .. i, config = { transport = transport or "local" } }
  end
  return { targets = targets }
end

describe("the executor", function()
  local herd

  local function start(config)
    config.project, config.inventory = files.scratch(), config.inventory or inventory(4)
    herd = moonherd.new(config)
  end

  local function record(types)
    local seen = {}
    herd.subscribe(types, function(event)
      local target = event.target
        or event.result and event.type == "node_result" and event.result.target
      seen[#seen + 1] = event.type .. (target and " " .. target.name or "")
    end)
    return seen
  end

  after_each(function()
    herd.close()
  end)

  it("gives Results in the order of the targets, whichever ends first", function()
    start({})
    assert.same({ "t3", "t1", "t2" }, herd.run_command("sleep 0.0$(($$ % 9))", "t3,t1,t2,t1").names)
  end)

  it("quotes the start of a long command, and no part of a password that the cut meets", function()
    start({})
    local padding, description = ("x"):rep(482), nil
    herd.subscribe("step_start", function(event)
      description = event.description
    end)
    local command = ("exit 2 # %s a://u:hunter2@h%s"):format(padding, ("é"):rep(20000))
    local _, err = pcall(herd.run_command, command, "t1")
    local quoted = ("'exit 2 # %s a://u@h...'"):format(padding)
    assert.equal(("run_command %s failed on 1 target"):format(quoted), err.msg)
    assert.equal("command " .. quoted, description)
    assert.equal(command, err.details.result_set[1].object)
  end)

  it("raises for failures at the caller's line, with all the Results", function()
    start({})
    local _, err = pcall(herd.run_command, "exit 2", "t1,t2")
    assert.equal("bolt/run-failure", err.kind)
    assert.matches(
      "executor_spec%.lua:%d+: run_command 'exit 2' failed on 2 targets$",
      tostring(err)
    )
    assert.equal("The command failed with exit code 2", err.details.result_set[2].error.msg)
  end)

  it("takes ok_codes as the whole list of good codes", function()
    start({})
    assert.is_true(herd.run_command("exit 2", "t1", { ok_codes = { 0, 2 } }).ok)
    assert.is_false(herd.run_command("exit 0", "t1", { ok_codes = { 2 }, catch_errors = true }).ok)
  end)

  it("does nothing, silently, for no targets", function()
    start({})
    local seen = record({ "step_start" })
    assert.is_true(herd.run_command("false", {}).ok)
    assert.same({}, seen)
  end)

  it("refuses mistakes before any target is touched", function()
    start({})
    local seen = record({ "step_start" })
    for expected, opts in pairs({
      ["Did you mean 'run_as'"] = { _run_as = "root" },
      ["'timeout' must be a number"] = { timeout = "5" },
      ["cannot be the name"] = { env_vars = { ["A;B"] = "x" } },
      ["turned into text"] = { stdin = tostring(herd.sensitive("x")) },
    }) do
      assert.error_matches(function()
        herd.run_command("true", "t1", opts)
      end, expected)
    end
    assert.same({}, seen)
  end)

  it("sends tables in env_vars as JSON", function()
    start({})
    assert.equal(
      '[1,"a"] 2',
      herd.run_command("echo $A $B", "t1", { env_vars = { A = { 1, "a" }, B = 2 } })[1].text
    )
  end)

  it("keeps secrets out of Results, events and errors", function()
    start({ stream = true })
    local events = {}
    herd.subscribe(function(event)
      events[#events + 1] = { event.description, event.result, event.bytes }
    end)
    local secret = herd.sensitive("hunter2")
    local _, err = pcall(
      herd.run_command,
      { "sh", "-c", "echo $0; exit 1", secret },
      "t1",
      { sensitive = true }
    )
    assert.equal("hunter2", err.details.result_set[1].text:unwrap())
    assert.not_matches("hunter2", require("moonherd.core.json").encode({ events, err }))
  end)

  it("runs one at a time, in the caller's own coroutine, with concurrency 0", function()
    start({ concurrency = 0 })
    local seen, threads = record({ "step_start", "node_start", "node_result", "step_finish" }), {}
    herd.subscribe("node_start", function()
      threads[coroutine.running()] = true
    end)
    herd.run_command("true", "t1,t2")
    assert.same({
      "step_start",
      "node_start t1",
      "node_result t1",
      "node_start t2",
      "node_result t2",
      "step_finish",
    }, seen)
    assert.same({ [coroutine.running()] = true }, threads)
  end)

  it("shares one limit among actions at the same time", function()
    start({ concurrency = 2 })
    local running, peak = 0, 0
    herd.subscribe({ "node_start", "node_result" }, function(event)
      running = running + (event.type == "node_start" and 1 or -1)
      peak = math.max(peak, running)
    end)
    herd.parallelize({ 1, 2, 3 }, function()
      herd.run_command("true", "all")
    end)
    assert.equal(2, peak)
  end)

  it("tells finished, interrupted and unstarted targets apart when cancelled", function()
    start({ concurrency = 1 })
    local gate, outcomes = files.scratch() .. "/gate", {}
    herd.subscribe("step_finish", function(event)
      for i, result in ipairs(event.result) do
        outcomes[i] = result.ok and "ok" or result.error.kind
      end
    end)
    local future
    future = herd.background(function()
      herd.run_command(("mkdir %s || sleep 60"):format(gate), "t1,t2,t3", {
        catch_errors = true,
        on_output = function()
          future:cancel()
        end,
      })
    end)
    assert.is_false(pcall(future.wait, future))
    assert.same({ "ok", "moonherd/interrupted", "moonherd/not-started" }, outcomes)
  end)

  it("skips in a dry run all but what is read_only", function()
    start({ noop = true })
    local file = files.scratch() .. "/made"
    assert.is_true(herd.run_command({ "touch", file }, "t1")[1].skipped)
    assert.is_false(files.exists(file))
    assert.equal("read", herd.run_command("echo read", "t1", { read_only = true })[1].text)
  end)

  it("gives one Result a target, whatever a batching transport does", function()
    start({ inventory = inventory(4, "odd") })
    local sizes = {}
    herd
      .background(function()
        transports.register(Runtime.current(), "odd", {
          batch_key = function(target)
            return target.name == "t4" and "apart" or "together"
          end,
          batch = function(_, targets, _, report)
            sizes[#sizes + 1] = #targets
            assert(#targets > 1, "it broke")
            report(targets[3], { value = { n = 1 } })
            report(targets[3], { value = { n = 2 } })
            report(herd.get_target("t4"), { value = {} })
            report(targets[1], { value = {} })
          end,
        })
      end)
      :wait()
    local set = herd.run_command("x", "t1,t2,t3,t4", { catch_errors = true })
    assert.same({ 3, 1 }, sizes)
    assert.is_true(set[1].ok)
    assert.equal("puppetlabs.bolt/missing-result-error", set[2].error.kind)
    assert.equal(1, set[3].n)
    assert.matches("it broke", set[4].error.msg)
  end)

  it("works within a low limit on open files, and says so", function()
    start({})
    local program = files.write(
      files.scratch() .. "/main.lua",
      [[
      local targets = {}
      for i = 1, 60 do targets[i] = "local://t" .. i end
      local herd = require("moonherd")
      herd.subscribe("log", function(event) print(event.message) end)
      print(#herd.run_command("true", targets))
    ]]
    )
    assert.matches(
      "^The limit of 64 open files lowers the concurrency[^\n]*\n60\n$",
      process.check("ulimit -n 64; lua5.4 " .. program)
    )
    assert.equal("60\n", process.check("ulimit -Sn 64; lua5.4 " .. program))
  end)
end)

local conform = require("tests.transport.conformance.suite")
local files = require("tests.support.files")
local hosts = require("tests.transport.hosts")
local json = require("moonherd.core.json")
local merge = require("moonherd.base.tables").merge

describe("pcp #plain", function()
  local host = conform(_ENV, "pcp", { lacks = "input downloads" })
  local seen

  before_each(function()
    seen = #host.counterpart:stdout()
  end)

  ---The requests of this spec whose path matches.
  local function requests(pattern)
    local found = {}
    for line in host.counterpart:stdout():sub(seen + 1):gmatch("[^\n]+") do
      local request = json.decode(line)
      found[#found + 1] = request.path:find(pattern) and request or nil
    end
    return found
  end

  local function new(settings, names, project)
    local herd = hosts.herd("pcp", merge(host.settings, settings), names or { "box" }, project)
    finally(herd.close)
    return herd
  end

  local function failure(settings, command)
    return new(settings).run_command(command or "true", "box", { catch_errors = true })[1].error
  end

  it("makes one job of all targets, reads every page, and tells each node's fate", function()
    local herd = new({}, { "a", "skipped", "missing", "offline", "rude", "b", "c" })
    local kinds = {}
    for i, result in ipairs(herd.run_task("spec::echo", "all", {}, { catch_errors = true })) do
      kinds[i] = result.ok and "ok" or result.error.msg
    end
    assert.same({
      "ok",
      "Target skipped was skipped",
      "No result was returned for missing",
      "The task failed with exit code unknown (not connected)",
      "just text",
      "ok",
      "ok",
    }, kinds)
    assert.same({ 1, 3 }, { #requests("^command/task"), #requests("/nodes") })
  end)

  it("gives each target its own parameters", function()
    local results = new({}, { "a", "b" }).run_task_with("spec::echo", "all", function(target)
      return { text = target.name }
    end)
    assert.same({ "a", "b" }, { results[1].value.text, results[2].value.text })
  end)

  local function run_plan(name, ending)
    local source = ([[return require("moonherd").plan({
      parameters = { open = { default = 1 }, secret = { type = "Sensitive[String]" } },
      run = function()
        local herd = require("moonherd")
        herd.run_command("true", "box")
        herd.run_command("true", "box")
        %s
      end,
    })]]):format(ending)
    local project = files.directory({ ["modules/" .. name .. "/plans/init.lua"] = source })
    local herd = new({}, nil, project)
    herd.run_plan(name, { secret = herd.sensitive("s") }, { catch_errors = true })
    local paths = {}
    for i, request in ipairs(requests("^command/")) do
      paths[i] = request.path:match("/(.*)")
    end
    return table.concat(paths, " "), requests("plan_finish")[1]
  end

  it("files a plan's tasks under one plan job, without its secrets", function()
    local paths, finish = run_plan("site", "return 5")
    assert.equal("plan_start plan_task plan_task plan_finish", paths)
    assert.same({ plan_name = "site", params = { open = 1 } }, requests("plan_start")[1].body)
    assert.same({ 5, "success" }, { finish.body.result, finish.body.status })
  end)

  it("starts a plan job again if the first has ended, and reports a failure", function()
    local paths, finish = run_plan("expiring", "herd.fail_plan('no')")
    assert.equal("plan_start plan_task plan_start plan_task plan_task plan_finish", paths)
    assert.same({ "no", "failure" }, { finish.body.result.msg, finish.body.status })
  end)

  it("runs plain tasks where plans are not recorded", function()
    assert.equal("plan_start task task", (run_plan("unrecorded", "")))
  end)

  it("stops a job that outlasts job-poll-timeout", function()
    assert.equal("moonherd/timeout", failure({ ["job-poll-timeout"] = 0.1 }, "sleep 60").kind)
    assert.equal(1, #requests("command/stop"))
  end)

  it("passes on the orchestrator's refusals", function()
    assert.equal("Unknown environment qa", failure({ ["task-environment"] = "qa" }).msg)
    local token = files.write(files.scratch() .. "/token", "wrong")
    assert.equal("puppetlabs.orchestrator/unauthorized", failure({ ["token-file"] = token }).kind)
  end)

  it("sends the token to nobody whom it cannot verify", function()
    assert.matches("certificate", failure({ cacert = hosts.certificate() }).msg)
    assert.matches("must start with https", failure({ ["service-url"] = "http://localhost" }).msg)
    assert.same({}, requests(""))
  end)

  it("refuses what the shim would publish or drop", function()
    assert.matches("a secret in a command", failure({}, host.herd.sensitive("echo s")).msg)
    local script = files.write(files.scratch() .. "/named.ps1", "")
    local opts = { pwsh_params = { WhatIf = true }, catch_errors = true }
    assert.matches("pwsh_params", host.target:run_script(script, opts).error.msg)
    assert.same({}, requests(""))
  end)

  it("takes what the inventory leaves out from orchestrator.conf", function()
    local path = os.getenv("HOME") .. "/.puppetlabs/client-tools/orchestrator.conf"
    files.write(path, "\u{FEFF}" .. json.encode({ options = host.settings }) .. "\r\n")
    local herd = hosts.herd("pcp", {}, { "box" })
    finally(function()
      herd.close()
      os.remove(path)
    end)
    assert.is_true(herd.run_command("true", "box").ok)
  end)

  it("waits for an agent that is not connected", function()
    local opts = { wait_time = 0, catch_errors = true }
    local result = new({}, { "offline" }).wait_until_available("all", opts)[1]
    assert.matches("not connected", result.error.msg)
  end)
end)

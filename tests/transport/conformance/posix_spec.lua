local conform = require("tests.transport.conformance.suite")
local files = require("tests.support.files")
local hosts = require("tests.transport.hosts")

describe("local #plain", function()
  local host = conform(_ENV, "local", {})

  it("refuses a terminal, as does a client that gives none", function()
    local opts = { tty = true, catch_errors = true }
    assert.equal("bolt/not-supported-error", host.target:run_command("true", opts).error.kind)
    host.herd.register_transport("plain", {
      client = function()
        return { "env" }
      end,
    })
    assert.matches("stty", host.herd.run_command("true", "plain://a", opts)[1].error.msg)
  end)

  it("gives a command our environment, and nothing of the runner's", function()
    local printed = host.target:run_command({ "env" }).stdout
    assert.matches("MOONHERD_SANDBOX=", printed)
    assert.is_nil(printed:find("%f[^\n%z]_%l+="))
  end)
end)

describe("ssh #plain", function()
  conform(_ENV, "ssh", {})
end)

describe("the manual's kubectl #plain", function()
  local host = conform(_ENV, "kubectl", {})

  it("passes on what the definition raises", function()
    local err = host.target:run_command("true", { tty = true, catch_errors = true }).error
    assert.matches("tty cannot be used", err.msg)
  end)

  it("passes on what the client says of a target that it cannot reach", function()
    local herd = hosts.herd("kubectl", { namespace = "other" }, { "box" }, host.project)
    local err = herd.run_command("true", "box", { catch_errors = true })[1].error
    assert.matches("^Failed to connect to box: kubectl failed: error: pods not found", err.msg)
  end)
end)

describe("remote #plain", function()
  local host = conform(_ENV, "remote", { lacks = "commands input uploads downloads" })

  local function run(settings, names)
    local herd = hosts.herd("remote", settings, names, host.project)
    finally(herd.close)
    return herd.run_task("spec::echo", names[1], {}, { catch_errors = true })[1]
  end

  it("describes the target to the task, and gives it the Result", function()
    local result = run({ token = "t", host = "switch.example", password = "p" }, { "switch" })
    assert.equal("switch", result.target.name)
    assert.same({
      name = "switch",
      host = "switch.example",
      protocol = "remote",
      password = "p",
      token = "t",
      ["run-on"] = "localhost",
    }, result.value._target)
  end)

  it("has no shell to wait with", function()
    local result = host.herd.wait_for(host.target, { path = "/", catch_errors = true })[1]
    assert.equal("bolt/not-supported-error", result.error.kind)
  end)

  it("refuses a proxy that is remote itself, and a task that is not for remote targets", function()
    assert.equal("bolt/invalid-remote-target", run({ ["run-on"] = "b" }, { "a", "b" }).error.kind)
    files.write(host.project .. "/modules/plain/tasks/init.sh", "#!/bin/sh")
    local herd = hosts.herd("remote", {}, { "a" }, host.project)
    finally(herd.close)
    local result = herd.run_task("plain", "a", {}, { catch_errors = true })[1]
    assert.equal("bolt/no-implementation", result.error.kind)
  end)
end)

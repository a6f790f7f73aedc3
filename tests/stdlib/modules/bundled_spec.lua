local files = require("tests.support.files")
local needs = require("tests.support.needs")
local process = require("tests.support.process")

local HELPED = {
  ["bash.json"] = '{"files": ["bash_task_helper/files/task_helper.sh"]}',
  ["bash.sh"] = [[#!/bin/bash
source "$PT__installdir/bash_task_helper/files/task_helper.sh"
echo chatter
task-output text replaced
task-output text "$text"
task-output-json count 2
[ "$text" = bad ] && task-fail "it broke" 3
task-succeed fine
]],
  ["python.json"] = '{"files": ["python_task_helper/files/task_helper.py"]}',
  ["python.py"] = [[#!/usr/bin/env python3
import os, sys
sys.path.append(os.path.join(os.path.dirname(__file__), "../../python_task_helper/files"))
from task_helper import TaskError, TaskHelper
class Task(TaskHelper):
    def task(self, args):
        if args["text"] == "bad":
            raise TaskError("it broke", "app/broken")
        return {"text": args["text"]}
Task().run()
]],
  ["ruby.json"] = '{"files": ["ruby_task_helper/files/task_helper.rb"]}',
  ["ruby.rb"] = [[#!/opt/puppetlabs/puppet/bin/ruby
require_relative '../../ruby_task_helper/files/task_helper'
class Task < TaskHelper
  def task(text:, **)
    raise TaskHelper::Error.new('it broke', 'app/broken') if text == 'bad'
    { text: text }
  end
end
Task.run
]],
  ["mapped.json"] = [[{"files": ["ruby_plugin_helper/lib/plugin_helper.rb"],
    "implementations": [{"name": "mapped.rb", "requirements": ["puppet-agent"]}]}]],
  ["mapped.rb"] = [[require 'json'
require_relative '../../ruby_plugin_helper/lib/plugin_helper'
include RubyPluginHelper
mapping, record = JSON.parse($stdin.read).values_at('mapping', 'record')
print({ paths: required_data(mapping), target: apply_mapping(mapping, record) }.to_json)
]],
  ["either.json"] = [[{"implementations": [
    {"name": "mapped.rb", "requirements": ["puppet-agent"]}, {"name": "kind.sh"}]}]],
  ["kind.sh"] = '#!/bin/sh\necho "{\\"kind\\": \\"$PT_kind\\", \\"none\\": null}"',
}

describe("the bundled modules", function()
  local herd, host

  setup(function()
    local targets = {}
    for i, name in ipairs({ "a", "b", "c" }) do
      targets[i] = { name = name, config = { transport = "local" } }
    end
    local project = files.directory({ ["modules/app/tasks"] = HELPED })
    herd = require("moonherd").new({ project = project, inventory = { targets = targets } })
    host = herd.get_target("a")
  end)

  teardown(function()
    herd.close()
  end)

  local function value_of(task, params, opts)
    opts = opts or {}
    opts.catch_errors = true
    return host:run_task(task, params, opts).value
  end

  describe("canary", function()
    it("goes on to the rest once the canaries have passed", function()
      local set = herd.run_plan("canary", "all", { task = "app::kind", params = { kind = "x" } })
      assert.same({ 3, "x", "x" }, { #set, set[1].kind, set[3].kind })
    end)

    it("skips the rest if one fails", function()
      local log = files.directory() .. "/log"
      local params = { command = "echo >>" .. log .. "; false", canary_size = 2 }
      local err = herd.run_plan("canary", "all", params, { catch_errors = true })
      assert.equal("2 canary target failures. 1 targets skipped.", err.msg)
      assert.equal("canary/skipped-target", err.details.result_set[3].error.kind)
      assert.equal("\n\n", files.read(log))
    end)

    it("wants exactly one action", function()
      for _, params in ipairs({ {}, { task = "a", command = "b" } }) do
        local err = herd.run_plan("canary", "all", params, { catch_errors = true })
        assert.equal("canary/invalid-params", err.kind)
      end
    end)
  end)

  it("aggregate counts or lists the targets by value", function()
    assert.same(
      { kind = { x = 3 }, none = { [""] = 3 } },
      herd.run_plan("aggregate::count", "all", { task = "app::kind", params = { kind = "x" } })
    )
    local params = { command = "exit $CODE", params = { _env_vars = { CODE = "0" } } }
    assert.same(
      { ["0"] = { "a", "b" } },
      herd.run_plan("aggregate::targets", "a,b", params).exit_code
    )
  end)

  it("facts adds to the inventory, and facts::info names the system", function()
    local system = herd.run_plan("facts", "a")[1].value.os
    assert.same(system, host.facts.os)
    local line = ("a: %s %s (%s)"):format(system.name, system.release.full, system.family)
    assert.same({ line }, herd.run_plan("facts::info", "a"))
  end)

  it("service works a SysV service", function()
    needs.root()
    local state = files.directory() .. "/running"
    local script = "#!/bin/sh\ncase $1 in start) touch @;; stop) rm @;; status) [ -e @ ];;"
      .. [[ *) printf '"no"\n\\'; exit 1; esac]]
    files.write("/etc/init.d/specimen", script:gsub("@", state), "755")
    local function service(action, name)
      return value_of("service", { action = action, name = name or "specimen" })
    end
    assert.same({ status = "running" }, service("start"))
    assert.same({ status = "running", enabled = "disabled" }, service("status"))
    assert.same({ status = "stopped" }, service("stop"))
    assert.equal('"no"\n\\', service("restart")._error.msg)
    assert.matches("no service named 'other'", service("start", "other")._error.msg)
  end)

  describe("reboot, with stand-ins for the system's commands,", function()
    local tools

    before_each(function()
      needs.root()
      tools = files.directory({
        shutdown = '#!/bin/sh\nprintf "%s|" "$@" >"$0.new"; mv "$0.new" "$0.called"',
        sleep = '#!/bin/sh\necho "$1" >"$0.called"',
        cat = '#!/bin/sh\ncase $1 in */boot_id) ls "${0%/*}";; *) exec /bin/cat "$@"; esac',
      })
    end)

    it("is queued by the task", function()
      local opts = { env_vars = { PATH = tools .. ":/usr/bin:/bin" } }
      local value = value_of("reboot", { message = "-k $(id)", timeout = "08" }, opts)
      assert.same({ status = "queued", timeout = 8 }, value)
      process.wait_until(function()
        return files.exists(tools .. "/shutdown.called")
      end)
      assert.equal("8\n", files.read(tools .. "/sleep.called"))
      assert.equal("-r|--|now|-k $(id)|", files.read(tools .. "/shutdown.called"))
    end)

    it("is waited for by the plan", function()
      local arguments =
        { "plan", "run", "reboot", "message=bye", "reboot_delay=0", "-t", "localhost" }
      table.insert(arguments, "--format=json")
      local opts = { env = { PATH = tools .. ":/usr/bin:/bin" } }
      assert.matches('"value":{"_output":"rebooted"}', process.moonherd(arguments, opts).stdout)
      assert.equal("-r|--|now|bye|", files.read(tools .. "/shutdown.called"))
    end)

    it("changes the last boot time", function()
      local opts = { env_vars = { PATH = tools .. ":/usr/bin:/bin" } }
      local before = value_of("reboot::last_boot_time", {}, opts)
      assert.same(before, value_of("reboot::last_boot_time", {}, opts))
      files.write(tools .. "/booted", "")
      assert.not_same(before, value_of("reboot::last_boot_time", {}, opts))
    end)
  end)

  it("has a helper for plugins, whose need of puppet-agent the controller meets", function()
    needs.program("ruby")
    local params = { mapping = { vars = { ip = "net.0.ip" } }, record = { net = { { ip = "x" } } } }
    local expected = { paths = { { "net", "0", "ip" } }, target = { vars = { ip = "x" } } }
    assert.same(expected, value_of("app::mapped", params))
    params.record = {}
    assert.matches("net.0.ip", value_of("app::mapped", params)._error.msg)
    assert.equal("x", value_of("app::either", { kind = "x" }).kind)
  end)

  it("puppet_conf asks the target's puppet", function()
    local tools = files.directory({ puppet = '#!/bin/sh\nprintf "%s|" "$@" | tee "$0.called"' })
    local opts = { env_vars = { PATH = tools .. ":/usr/bin:/bin" } }
    assert.same(
      { status = "config|print|--section|main|server|", setting = "server", section = "main" },
      value_of("puppet_conf", { action = "get", setting = "server" }, opts)
    )
    local params = { action = "set", section = "agent", setting = "noop", value = true }
    assert.equal("true", value_of("puppet_conf", params, opts).status)
    assert.equal("config|set|--section|agent|noop|true|", files.read(tools .. "/puppet.called"))
    params.value = nil
    assert.matches("needs a value", value_of("puppet_conf", params, opts)._error.msg)
  end)

  it("http_request follows redirects, and keeps credentials to their origin #plain", function()
    needs.program("python3")
    local http = require("tests.support.http_server")
    local far = http.start(function(request)
      return 404, request.body
    end)
    local near = http.start(function(request)
      return 307, "", ("Location: %s\r\n"):format(request.path == "/a/b" and "c" or far.url)
    end)
    finally(function()
      near.stop()
      far.stop()
    end)
    local params = { base_url = near.url .. "/a/", path = "b", method = "post", body = { n = 1 } }
    params.json_endpoint, params.headers = true, { Authorization = "s", ["X-A"] = "1" }
    assert.same({ status_code = 404, body = { n = 1 } }, value_of("http_request", params))
    local second, third = near.requests[2], far.requests[1]
    assert.same({ "/a/c", "s" }, { second.path, second.headers.authorization })
    assert.same(
      { "POST", "1" },
      { third.method, third.headers["x-a"], third.headers.authorization }
    )
    params.max_redirects = 1
    local err = value_of("http_request", params)._error
    assert.equal("http_request/too-many-redirects-error", err.kind)
  end)

  local TEXT = 'é "a"\\\n\t\1&'

  it("has a helper for bash", function()
    local expected = { text = TEXT, count = 2, status = "success", _output = "fine" }
    assert.same(expected, value_of("app::bash", { text = TEXT }))
    local failed = value_of("app::bash", { text = "bad" })
    assert.same({ "chatter\nit broke", 3 }, { failed._output, failed._error.details.exit_code })
  end)

  for language, program in pairs({ python = "python3", ruby = "ruby" }) do
    it("has a helper for " .. language, function()
      needs.program(program)
      assert.same({ text = TEXT }, value_of("app::" .. language, { text = TEXT }))
      local err = value_of("app::" .. language, { text = "bad" })._error
      assert.same({ kind = "app/broken", msg = "it broke", details = {} }, err)
      assert.matches("text", value_of("app::" .. language, {})._error.msg)
    end)
  end
end)

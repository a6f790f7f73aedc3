local files = require("tests.support.files")
local fleets = require("tests.support.fleet")
local random = require("tests.support.random")

local ECHO = "#!/bin/sh\ncat\n"
local BOTH = '#!/bin/sh\nprintf "%s|%s|%s|%s" "${PT_a-unset}" "$PT__task" "${PT__noop-}" "$(cat)"\n'

local MODULES = {
  ["app/tasks"] = {
    ["echo.sh"] = ECHO,
    ["both.sh"] = BOTH,
    ["stdin.json"] = '{"input_method": "stdin", "implementations": [{"name": "both.sh"}]}',
    ["env.json"] = [[{"input_method": "stdin", "supports_noop": true,
      "implementations": [{"name": "both.sh", "input_method": "environment"}]}]],
    ["typed.sh"] = ECHO,
    ["typed.json"] = '{"parameters": {"n": {"type": "Integer"}}}',
    ["pick.json"] = [[{"implementations": [
      {"name": "echo.sh", "requirements": ["powershell"]},
      {"name": "both.sh", "requirements": ["shell", "fancy"]}]}]],
    ["device.json"] = '{"remote": true, "implementations": [{"name": "echo.sh"}]}',
    ["kit.sh"] = '#!/bin/sh\ncd "$PT__installdir" && stat -c %a . && find . -type f | sort && cat lib/files/it*',
    ["kit.json"] = [[{"files": ["lib/files/it's"],
      "implementations": [{"name": "kit.sh", "files": ["lib/lib/", "app/tasks/kit.sh"]}]}]],
    ["lost.sh"] = ECHO,
    ["lost.json"] = '{"files": ["lib/lib"]}',
    ["plain.awk"] = 'BEGIN { print "from awk" }',
    ["crlf.sh"] = "#!/bin/sh\r\necho hi\r\n",
    ["spy.sh"] = '#!/bin/sh\necho working; ps -eo args; grep -rs "hus[h]" /tmp/moonherd-*; exit 0',
    ["spy.json"] = '{"parameters": {"key": {"sensitive": true}}}',
    ["indented.sh"] = [[#!/bin/sh
      printf 'working\n {"_sensitive": "hush"}']],
    ["mirror.sh"] = "#!/bin/sh\ncat",
    ["mirror.json"] = '{"input_method": "stdin", "files": ["lib/lib/"]}',
    ["secret.sh"] = [[#!/bin/sh
      echo working; echo '{"_sensitive": "hush"}'; sleep "${PT_pause:-0}"]],
  },
  ["lib/files/it's"] = "\0\1shipped",
  ["lib/lib/deep/er.rb"] = "",
}

describe("run_task", function()
  local fleet, project, herd

  local function instance_with(ssh, config)
    config = config or {}
    config.project = project
    return fleet:herd(ssh, config)
  end

  setup(function()
    fleet = fleets.start({
      hosts = 2,
      latency = 0,
      accounts = { fishy = "fish", seashell = "tcsh" },
      sudoers = { "fishy,seashell ALL=(ALL) NOPASSWD: ALL" },
      config = { "Banner /etc/hostname", "MaxSessions 1" },
    })
    files.write(fleet:home() .. "/.bashrc", "printf noise; printf noise >&2\n")
    project = files.directory({ modules = MODULES })
    herd = instance_with({ ["sudo-password"] = fleet.password })
  end)

  teardown(function()
    herd.close()
  end)

  local function text_of(name, params, opts)
    return herd.run_task(name, "h1", params, opts)[1].message
  end

  it("gives a Result per target, in Bolt's form", function()
    local set = herd.run_task("app::echo", "fleet", { n = 1.0, list = herd.json.array() })
    assert.equal(
      '{"target":"h2","action":"task","object":"app::echo","status":"success",'
        .. '"value":{"_task":"app::echo","list":[],"n":1.0}}',
      herd.json.encode(set[2])
    )
  end)

  it("delivers by each input method", function()
    assert.equal(
      '[1]|app::both||{"_task":"app::both","a":[1]}',
      text_of("app::both", { a = { 1 } })
    )
    assert.equal('unset|||{"_task":"app::stdin","a":"x"}', text_of("app::stdin", { a = "x" }))
    assert.equal("null|app::env||", text_of("app::env", { a = herd.null }))
  end)

  for what, ssh in pairs({
    ["sudo with a password"] = { ["sudo-password"] = "ops-secret" },
    ["a terminal"] = { ["sudo-password"] = "ops-secret", tty = true },
    ["fish, where sudo does not ask"] = { user = "fishy", ["sudo-password"] = "unused" },
    ["tcsh"] = { user = "seashell" },
  }) do
    it("delivers any text, and nothing else, with " .. what, function()
      local instance <close> = instance_with(ssh)
      local target, a = instance.get_target("h1"), "!\\\n'" .. random.new():text(200) .. "."
      local opts = { run_as = "app" }
      assert.same(
        { a = a, _task = "app::echo" },
        target:run_task("app::echo", { a = a }, opts).value
      )
      assert.equal(a .. "|app::env||", target:run_task("app::env", { a = a }, opts).message)
    end)
  end

  it("ships extra files in one round trip, privately, and leaves nothing", function()
    local expected = "700\n./app/tasks/kit.sh\n./lib/files/it's\n./lib/lib/deep/er.rb\n\0\1shipped"
    for _, opts in ipairs({ {}, { run_as = "app" } }) do
      herd.run_command("true", "h1", opts)
      local before = files.list("/tmp")
      local trips = fleet.relay:round_trips(function()
        assert.equal(expected, text_of("app::kit", {}, opts))
      end)
      assert.equal(1, trips)
      assert.same(before, files.list("/tmp"))
    end
  end)

  it("refuses a wrong extra file and names it", function()
    local err = herd.run_task("app::lost", "h1", {}, { catch_errors = true })[1].error
    assert.matches("lost.json: the file 'lib/lib' is a directory, so it must end in /", err.msg)
  end)

  it("passes on stdin what no variable can hold, unless the task might look for it", function()
    for _, a in ipairs({ ("x"):rep(3 << 20), "\0" }) do
      assert.is_true(a == herd.run_task("app::echo", "h1", { a = a, ["b-c"] = 1 })[1].value.a)
      local err = herd.run_task("app::both", "h1", { a = a }, { catch_errors = true })[1].error
      assert.matches("'a' cannot be passed in the environment", err.msg)
    end
    assert.equal(100011, #text_of("app::env", { a = ("x"):rep(100000) }))
  end)

  it("chooses the implementation by each target's features", function()
    herd.get_target("h2"):set_feature("fancy")
    local set = herd.run_task("app::pick", "fleet", {}, { catch_errors = true })
    assert.same({
      kind = "bolt/no-implementation",
      msg = "No suitable implementation of app::pick for h1",
      details = {
        reasons = { "echo.sh needs the feature powershell", "both.sh needs the feature fancy" },
      },
    }, set[1].error)
    assert.matches("^unset|app::pick", set[2].message)
  end)

  it("uses the target's interpreters", function()
    local instance <close> = instance_with({ interpreters = { awk = { "awk", "-f" } } })
    assert.equal("from awk\n", instance.run_task("app::plain", "h1")[1].message)
  end)

  it("runs from a noexec directory", function()
    local tmpdir = files.directory()
    require("tests.support.process").check({ "mount", "-t", "tmpfs", "-o", "noexec", "t", tmpdir })
    local instance <close> = instance_with({ tmpdir = tmpdir })
    assert.equal(1, instance.run_task("app::echo", "h1", { a = 1 })[1].value.a)
  end)

  it("names CRLF as the cause of a failure", function()
    assert.matches(
      "CRLF",
      herd.run_task("app::crlf", "h1", {}, { catch_errors = true })[1].error.msg
    )
  end)

  it("sends _noop to a task that supports it, and never runs one that does not", function()
    assert.equal("unset|app::env|true|", text_of("app::env", {}, { noop = true }))
    assert.error_matches(function()
      text_of("app::both", {}, { noop = true })
    end, "Task does not support noop")
    local dry <close> = instance_with(nil, { noop = true })
    assert.equal("unset|app::env|true|", dry.run_task("app::env", "h1")[1].message)
    assert.is_true(dry.run_task("app::both", "h1")[1].skipped)
    assert.matches(
      "^unset|app::both||",
      dry.run_task("app::both", "h1", {}, { read_only = true })[1].message
    )
  end)

  it("raises for shared parameters that are wrong, and fails one target for its own", function()
    assert.error_matches(function()
      text_of("app::typed", { n = "1" })
    end, "parameter 'n' expects")
    assert.error_matches(function()
      text_of("app::echo", { _run_as = "root" })
    end, "options go in the last table")
    local set = herd.run_task_with("app::typed", "fleet", function(target)
      return { n = target.name == "h2" and 2 or "one" }
    end, { catch_errors = true })
    assert.matches("parameter 'n' expects", set[1].error.msg)
    assert.equal(2, set[2].value.n)
  end)

  it("keeps a sensitive parameter out of the process list and off the disk", function()
    local seen = text_of("app::spy", { key = "hush" }, { run_as = "root" })
    assert.matches("spy.sh", seen)
    assert.not_matches("hush", seen)
  end)

  it("keeps a sensitive result out of live output, and out of a run that is cut short", function()
    local live = ""
    local result = herd.get_target("h1"):run_task("app::secret", {}, {
      on_output = function(bytes)
        live = live .. bytes
      end,
    })
    assert.same({ "working\n", "hush" }, { live, result.sensitive:unwrap() })
    result =
      herd.run_task("app::secret", "h1", { pause = 60 }, { timeout = 0.3, catch_errors = true })[1]
    assert.equal("moonherd/timeout", result.error.kind)
    assert.not_matches("hush", herd.json.encode(result))
  end)

  it("stops live output at an indented object too", function()
    local live = ""
    herd.run_task("app::indented", "h1", {}, {
      on_output = function(bytes)
        live = live .. bytes
      end,
    })
    assert.equal("working\n ", live)
  end)

  it("joins large parameters to each target's own, wherever the pieces end", function()
    local around = #'{"_task":"app::mirror","text":""}'
    for size = (128 << 10) - around - 1, (128 << 10) - around + 1 do
      local text = ("x"):rep(size)
      local first, second =
        table.unpack(herd.run_task("app::mirror", "h1,h2", { text = text }).results)
      assert.is_true(first.value.text == text and second.value.text == text)
      assert.not_equal(first.value._installdir, second.value._installdir)
    end
    local text = ("x"):rep(70000)
    assert.is_true(
      herd.run_task("app::mirror", "h1", { text = text }, { tty = true })[1].value.text == text
    )
  end)

  it("runs a script though the project's `future` is left empty", function()
    local directory = files.directory({ ["bolt-project.yaml"] = "future:", ["s.sh"] = "#!/bin/sh" })
    local instance <close> = require("moonherd").new({ project = directory })
    assert.is_true(instance.run_script(directory .. "/s.sh", "localhost").ok)
  end)

  describe("for transports that take whole actions", function()
    local function with_transport(transport)
      local instance = instance_with()
      local target = instance.get_target("h2")
      require("moonherd.transport").register(target.runtime, "custom", transport)
      target:set_config("transport", "custom")
      return instance, target
    end

    it("runs a remote task on a proxy, and only so", function()
      local instance, device = with_transport({
        batch = function(action, targets, job, report, runtime)
          local proxy = runtime.inventory:get_targets("h1")[1]
          report(
            targets[1],
            runtime.executor.connections:use(proxy, action.perform, proxy, job, targets[1])
          )
        end,
      })
      local _ <close> = instance
      local connection = device:run_task("app::device").value._target
      assert.same({ "h2", "127.1.0.2" }, { connection.name, connection.host })
      for name, target in pairs({ ["app::device"] = "h1", ["app::echo"] = "h2" }) do
        local err = instance.run_task(name, target, {}, { catch_errors = true })[1].error
        assert.equal("bolt/no-implementation", err.kind)
      end
    end)

    it("does not load a task that the transport has itself", function()
      local instance, target = with_transport({
        own_tasks = true,
        batch = function(action, targets, _, report)
          report(targets[1], { value = { action.object, action.parameters_for(targets[1]).n } })
        end,
      })
      local _ <close> = instance
      assert.same({ "far::away", 7 }, target:run_task("far::away", { n = 7 }).value)
    end)
  end)
end)

describe("docs/run/tasks.md", function()
  it("has examples that run", function()
    local project = files.directory({ ["bolt-project.yaml"] = "name: example\n" })
    require("tests.support.docs").run("docs/run/tasks.md", { cwd = project })
  end)
end)

local accounts = require("tests.support.accounts")
local files = require("tests.support.files")
local fleets = require("tests.support.fleet")
local moonherd = require("moonherd")
local process = require("tests.support.process")
local std = require("moonherd.stdlib")

describe("an owed restart #plain", function()
  local fleet, herd, dir, restart, gate, warnings

  local function instance()
    local made = fleet:herd({ ["sudo-password"] = fleet.password })
    made.subscribe("log", function(event)
      table.insert(warnings, event.level == "warn" and event.message or nil)
    end)
    return made
  end

  setup(function()
    fleet = fleets.start({ hosts = 2, latency = 4 })
    process.check("useradd -r -d /nonexistent -s /bin/sh homeless")
    herd = instance()
  end)

  teardown(function()
    if herd then
      herd.close()
    end
  end)

  before_each(function()
    process.check(("rm -f %s/.moonherd-due-*"):format(accounts.home("ops")))
    warnings = {}
    dir = files.shared_directory()
    files.write(dir .. "/log", "", "666")
    files.write(dir .. "/broken", "")
    restart = ("echo >>%s/log"):format(dir)
    gate = ("test ! -e %s/broken"):format(dir)
  end)

  local function restarts()
    return #files.read(dir .. "/log")
  end

  local function records()
    local script = "ls -A %s /var/tmp /tmp ~root | grep moonherd-due || :"
    return process.check(script:format(accounts.home("ops")))
  end

  local function conf()
    return std.file(dir .. "/conf", { content = "new" })
  end

  local function play(spec, on)
    spec.targets = spec.targets or "h1"
    spec.gather_facts = "never"
    spec.catch_errors = true
    spec.handlers = spec.handlers or { { name = "restart", restart } }
    return (on or herd).play(spec)
  end

  ---The play fails at the gate. Once that is open it restarts, only once.
  local function expect_made_up(build, later)
    assert.is_false(play(build()).ok)
    assert.equal(0, restarts())
    os.remove(dir .. "/broken")
    for _ = 1, 2 do
      local recap = play(build(), later)
      assert.is_true(recap.ok, tostring(recap.hosts.h1.error))
      assert.equal(1, restarts())
    end
  end

  local ON_TARGET = {
    ["a handler"] = function()
      return { tasks = { { conf(), notify = "restart" }, gate } }
    end,
    ["a handler that itself fails"] = function()
      return {
        tasks = { { conf(), notify = "restart" } },
        handlers = { { name = "restart", gate .. " && " .. restart } },
      }
    end,
    ["a handler, after a step of another user on a delegate"] = function()
      return {
        tasks = { { conf(), notify = "restart", run_as = "root", delegate_to = "h2" }, gate },
      }
    end,
    ["a handler, for a user without a home"] = function()
      return { run_as = "homeless", tasks = { { conf(), notify = "restart" }, gate } }
    end,
    ["a watcher in the same list, for a user without a home"] = function()
      local file = conf()
      local list = { file, std.command(gate), std.command(restart, { watch = file }) }
      return { run_as = "homeless", tasks = { list } }
    end,
    ["a watcher in a later step of another user"] = function()
      local file = conf()
      return { tasks = { file, gate, { std.command(restart, { watch = file }), run_as = "root" } } }
    end,
    ["a handler that a watcher notified"] = function()
      local file = conf()
      return {
        tasks = { file, { std.command("true", { watch = file }), notify = "restart" }, gate },
      }
    end,
    ["a watcher that declares the file again"] = function()
      return { tasks = { conf(), gate, std.command(restart, { watch = conf() }) } }
    end,
    ["a watcher that a function gives"] = function()
      local file = conf()
      local function watcher()
        return std.command(restart, { watch = file })
      end
      return { tasks = { file, gate, watcher } }
    end,
  }
  for name, build in pairs(ON_TARGET) do
    it("is made up for, even by another controller: " .. name, function()
      local other <close> = instance()
      expect_made_up(build, other)
      assert.equal("", records())
    end)
  end

  local function is_new()
    return not io.open(dir .. "/conf")
  end

  local ON_CONTROLLER = {
    ["a command with changed_when"] = function()
      local function made(outcome)
        return outcome.text == "made"
      end
      local command = ("mkdir %s/conf && echo made || :"):format(dir)
      return { command, changed_when = made, notify = "restart" }
    end,
    ["a function that applies"] = function()
      local function apply(target)
        target:apply(conf())
      end
      return { apply, notify = "restart" }
    end,
    ["a function that calls ctx:notify"] = function()
      return function(target, ctx)
        if target:apply(conf()).changed then
          ctx:notify("restart")
        end
      end
    end,
    ["a step that the next run skips"] = function()
      return { conf(), when = is_new, notify = "restart" }
    end,
    ["a step that the next run does not add"] = function()
      return function(_, ctx)
        ctx:add({ is_new() and { conf(), notify = "restart" } })
      end
    end,
  }
  for name, step in pairs(ON_CONTROLLER) do
    it("is made up for after " .. name, function()
      expect_made_up(function()
        return { tasks = { step(), gate } }
      end)
    end)
  end

  it("outlasts a kill of the controller in the middle of the change", function()
    local change = ("touch %s/conf; while ! %s; do sleep 0.05; done"):format(dir, gate)
    local source = [[
      require("moonherd").play({ targets = "h1", gather_facts = false,
        tasks = { { require("moonherd.stdlib").command(%q, { creates = %q }), notify = "restart" } },
        handlers = { { name = "restart", %q } } })
    ]]
    local project = fleet:project({ ["p.lua"] = source:format(change, dir .. "/conf", restart) })
    local command = { files.build .. "/bin/moonherd", "plan", "run", "p.lua" }
    local first = process.start(command, { cwd = project })
    process.wait_until(function()
      return not is_new()
    end, "the change")
    first:signal("sigkill")
    first:wait()
    os.remove(dir .. "/broken")
    process.check(command, { cwd = project })
    assert.same({ 1, "" }, { restarts(), records() })
  end)

  it("outlasts a budget that another host has spent", function()
    local function build()
      local function on_h2(target)
        return target.name == "h2"
      end
      local file = std.file(function(target)
        return { path = dir .. "/" .. target.name, content = "new" }
      end)
      local tasks = { { file, notify = "restart" }, { gate, when = on_h2 } }
      return { targets = "h1,h2", any_errors_fatal = true, tasks = tasks }
    end
    assert.equal("stopped", play(build()).hosts.h1.status)
    os.remove(dir .. "/broken")
    assert.is_true(play(build()).ok)
    assert.equal(2, restarts())
  end)

  it("shows in a dry run, which leaves it owed", function()
    local file = conf()
    local watcher = std.command(restart, { watch = file })
    local spec = { tasks = { { file, notify = "restart" }, gate, watcher } }
    play(spec)
    local tried = herd.dry_run(function()
      return play(spec)
    end)
    assert.is_true(tried.hosts.h1.resources[1].owed)
    assert.same({ "h1 owes the handler 'restart' since an earlier run" }, warnings)
    os.remove(dir .. "/broken")
    play(spec)
    assert.equal(2, restarts())
  end)

  it("is not repeated for a watcher that ran before the failure", function()
    local file = conf()
    local spec = { tasks = { file, std.command(restart, { watch = file }), gate } }
    play(spec)
    play(spec)
    assert.same({ 1, "" }, { restarts(), records() })
  end)

  it("is not owed for a change that was refused", function()
    local refused = std.file(dir .. "/conf", { content = "bad", validate = "false %s" })
    assert.is_false(play({ tasks = { { refused, notify = "restart" } } }).ok)
    assert.equal("", records())
  end)

  it("is made up for after a command whose connection was lost", function()
    local change = ("mkdir %s/conf || exit 0; until %s; do sleep 0.05; done"):format(dir, gate)
    local spec = { tasks = { { change, changed_when = false, notify = "restart" } } }
    local first = herd.background(function()
      return play(spec)
    end)
    while is_new() do
      herd.sleep(0.01)
    end
    fleet.relay:cut()
    assert.is_false(first:wait().ok)
    play(spec)
    play(spec)
    assert.equal(1, restarts())
  end)

  it("costs no round trip while nothing is owed", function()
    local file = conf()
    local quiet = { "true", changed_when = false, notify = "restart" }
    local watcher = { std.command(restart, { watch = file }), notify = "restart" }
    local spec = { tasks = { { file, notify = "restart" }, quiet, watcher } }
    play(spec)
    assert.equal(
      2,
      fleet.relay:round_trips(function()
        play(spec)
      end)
    )
  end)

  it("is honoured as release 0.1.0 recorded it", function()
    local file = conf()
    herd.apply("h1", file)
    local name = herd.sha256("h1\0command restart\0" .. 1):sub(1, 16)
    files.write(accounts.home("ops") .. "/.moonherd-due-" .. name, "")
    herd.apply("h1", { file, std.command(restart, { name = "restart", watch = file }) })
    assert.same({ 1, "" }, { restarts(), records() })
  end)

  it("stops the change if the target cannot record it", function()
    process.check("chmod o-w /tmp /var/tmp")
    finally(function()
      process.check("chmod o+w /tmp /var/tmp")
    end)
    local recap = play({ run_as = "homeless", tasks = { { conf(), notify = "restart" } } })
    assert.matches("cannot be recorded", recap.hosts.h1.error.msg)
    assert.is_true(is_new())
  end)

  it("is warned of if the controller cannot record it", function()
    local project = files.directory({ [".moonherd/owed"] = "" })
    local other <close> = moonherd.new({ project = project })
    other.subscribe("log", function(event)
      table.insert(warnings, event.message)
    end)
    play({ targets = "localhost", tasks = { { "true", notify = "restart" } } }, other)
    assert.matches("handlers cannot be recorded", table.concat(warnings))
    assert.equal(1, restarts())
  end)
end)

local docs = require("tests.support.docs")
local files = require("tests.support.files")
local fleets = require("tests.support.fleet")
local json = require("moonherd.core.json")
local process = require("tests.support.process")
local terminals = require("tests.support.terminal")

local PLAN = [[
local herd, std = require("moonherd"), require("moonherd.stdlib")
return herd.plan({ parameters = { targets = "TargetSpec", dir = "String" }, run = function(params)
  local conf = std.file(function(target) return { path = params.dir .. "/" .. target.name, content = "x" } end)
  return herd.play({
    targets = params.targets, serial = 1,
    tasks = {
      { name = "configure", conf, notify = "restart", tags = "conf" },
      { name = "check", "case $SSH_CONNECTION in *127.1.0.2*) test -e " .. params.dir .. "/mended || { echo unwell; exit 3; }; esac" },
    },
    handlers = { { name = "restart", "echo >>" .. params.dir .. "/restarts" } },
  })
end })
]]

local BARE = [[
require("moonherd").play({
  targets = "h1,h2,h3", serial = 1, between_batches = os.getenv("BETWEEN"), gather_facts = false,
  tasks = { { block = { { name = "work", os.getenv("WORK") or "true" } }, always = { "echo tidy" } } },
})
]]

describe("a play on real hosts", function()
  local fleet

  setup(function()
    fleet = fleets.start({ hosts = 4 })
  end)

  it("judges commands and resources, and delegates", function()
    local herd <close>, directory = fleet:herd(), files.shared_directory()
    local std = require("moonherd.stdlib")
    local seen = {}
    local recap = herd.play({
      targets = "h1,h2",
      tasks = {
        {
          "exit 1",
          register = "grep",
          changed_when = false,
          failed_when = function(outcome)
            return outcome.exit_code > 1
          end,
        },
        {
          'echo "$MOONHERD_HOST on ${SSH_CONNECTION#* * }"',
          delegate_to = "h3",
          register = "where",
        },
        function(target, ctx)
          seen[target.name] = ("%s, %d, %s"):format(
            ctx.where.text:match("^.* on %S+"),
            ctx.grep.exit_code,
            target.facts.os and "facts"
          )
          herd.apply(target, { std.file(directory .. "/" .. target.name, { content = "" }) })
        end,
      },
    })
    assert.same({ h1 = "h1 on 127.1.0.3, 1, facts", h2 = "h2 on 127.1.0.3, 1, facts" }, seen)
    assert.same({ 3, 2 }, { recap.hosts.h1.ok, recap.hosts.h1.changed })
  end)

  it("has watch see earlier steps, and applies what a function returns", function()
    local herd <close>, directory = fleet:herd(), files.shared_directory()
    local std = require("moonherd.stdlib")
    local conf, left_out = std.file(directory .. "/conf"), std.file(directory .. "/left-out")
    local function changed()
      local recap = herd.play({
        targets = "h1",
        gather_facts = false,
        env_vars = { WORD = "told" },
        tasks = {
          { conf, false, { std.directory(directory) } },
          { left_out, tags = "never" },
          std.command("false", { watch = left_out }),
          function()
            return { std.command("echo $WORD", { watch = conf }) }
          end,
        },
      })
      return recap.hosts.h1.resources
    end
    assert.equal("told\n", changed()[2].output)
    assert.is_nil(changed())
  end)

  it("notifies for a resource that changed before a failure, or in an earlier attempt", function()
    local herd <close>, directory = fleet:herd(), files.shared_directory()
    local std = require("moonherd.stdlib")
    local function done(outcome)
      return outcome.attempts == 2
    end
    local secret = std.file(directory .. "/b", { content = "hunter2" })
    local recap = herd.play({
      targets = "h1",
      gather_facts = false,
      tasks = {
        { std.file(directory .. "/a"), std.command("false"), notify = "a", ignore_errors = true },
        { secret, notify = "b", retry = { done = done, delay = 0 }, sensitive = true },
      },
      handlers = {
        { name = "a", "printf a >>handled", cwd = directory },
        false,
        { name = "b", "printf b >>handled", cwd = directory },
      },
    })
    assert.equal("ab", files.read(directory .. "/handled"))
    assert.same({ hidden = "sensitive" }, recap.hosts.h1.resources[2].changes.content)
  end)

  it("counts a host that cannot be reached against the budget", function()
    local herd <close> = fleet:herd()
    local recap = herd.play({
      targets = "ssh://127.1.0.1:1,h1",
      any_errors_fatal = true,
      tasks = { "true" },
      catch_errors = true,
    })
    assert.equal("unreachable", recap.hosts[recap.names[1]].status)
    assert.equal("never_started", recap.hosts.h1.status)
  end)

  it("is listed, tried, run and run again from the command line", function()
    local project, directory = fleet:project({ ["p.lua"] = PLAN }), files.shared_directory()
    local function run(...)
      return process.moonherd(
        { "plan", "run", "p.lua", "dir=" .. directory, ... },
        { cwd = project }
      )
    end
    assert.matches("configure +tags: conf\n +check", run("-t", "fleet", "--list-tasks").stdout)
    local tried = run("-t", "fleet", "--noop")
    assert.equal(0, tried.status, tried.stderr)
    assert.matches("h4 +ok +ok=1 changed=1 .* skipped=2", tried.stdout)
    assert.matches("configure +would change: h1", tried.stderr)
    assert.matches("h1:\n +%+ file [^\n]*/h1\n", tried.stdout)
    assert.same({}, files.list(directory))

    local failed = run("-t", "fleet")
    assert.equal(1, failed.status)
    assert.matches("Failed on h2:.*unwell.*h1 +ok .*h2 +failed .*h3 +never started", failed.stdout)
    assert.matches(
      "p%.lua:%d+: Play 'fleet' stopped, because every host of a batch failed",
      failed.stderr
    )

    files.write(directory .. "/mended", "")
    local again = run("--rerun", "failure", "--format", "json")
    assert.same({ "h2", "h3", "h4" }, json.keys(json.decode(again.stdout).hosts))
    assert.matches("h2 owes the handler 'restart'", again.stderr)
    assert.equal("\n\n\n\n", files.read(directory .. "/restarts"))
  end)

  it("asks until it has an answer, and shows what Ctrl-C stopped", function()
    local project, directory = fleet:project({ ["p.lua"] = BARE }), files.shared_directory()
    local work = ("cd %s; mkdir first || { touch second; sleep 60; }"):format(directory)
    local opts = { cwd = project, env = { BETWEEN = "ask", WORK = work } }
    assert.matches("no terminal", process.moonherd({ "plan", "run", "p.lua" }, opts).stderr)
    assert.same({}, files.list(directory))

    local terminal <close> =
      terminals.start({ files.build .. "/bin/moonherd", "plan", "run", "p.lua" }, opts)
    terminal:wait_for("Go on with 1 host")
    terminal:enter("yse")
    terminal:wait_for("yse\n.*Go on with 1 host")
    terminal:enter("Y")
    process.wait_until(function()
      return files.exists(directory .. "/second")
    end, "the second batch")
    terminal:press("C-c")
    assert.equal(130, terminal:wait())
    assert.matches(
      "work +stopped: h2.*echo tidy +changed: h2.*h3 +never started",
      terminal:screen()
    )

    local again = process.moonherd(
      { "plan", "run", "p.lua", "--rerun", "failure" },
      { cwd = project }
    )
    assert.matches("Recap\n +h2 +ok [^\n]*\n +h3 +ok ", again.stdout)
  end)

  it("is not run by apply, whose targets it would ignore", function()
    local run = process.moonherd(
      { "apply", "p.lua", "-t", "h1" },
      { cwd = fleet:project({ ["p.lua"] = BARE }) }
    )
    assert.matches("^[^\n]*p.lua:1: play: .*moonherd plan run", run.stderr)
  end)

  for _, page in ipairs({ "docs/configure/plays.md", "docs/run/plans.md", "docs/run/secrets.md" }) do
    it("runs the examples of " .. page, function()
      docs.run(page, { cwd = fleet:project() })
    end)
  end
end)

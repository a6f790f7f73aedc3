local Project = require("tests.cli.project")
local files = require("tests.support.files")
local fleets = require("tests.support.fleet")
local json = require("moonherd.core.json")
local needs = require("tests.support.needs")
local process = require("tests.support.process")

describe("the command over SSH", function()
  local fleet, project

  before_each(function()
    needs.root()
    fleet = fleet or fleets.start({ hosts = 4 })
    project = setmetatable({ directory = fleet:project() }, Project)
  end)

  teardown(function()
    return fleet and fleet:stop()
  end)

  it("stops the remote commands on SIGINT, and starts no more", function()
    local pids = files.shared_directory()
    local command = ("touch %s/$$; exec sleep 600"):format(pids)
    local running =
      project:start({ "command", "run", command, "-t", "fleet", "-c", "2", "--format=json" })
    process.wait_until(function()
      return #files.list(pids) == 2
    end, "two commands")
    running:signal("sigint")
    local run, kinds = running:wait(), {}
    for _, item in ipairs(assert(json.decode(run.stdout)).items) do
      kinds[item.target] = item.value._error.issue_code
    end
    assert.same(
      { h1 = "INTERRUPTED", h2 = "INTERRUPTED", h3 = "NOT_STARTED", h4 = "NOT_STARTED" },
      kinds
    )
    assert.same({ 130, 2 }, { run.status, #files.list(pids) })
    for _, pid in ipairs(files.list(pids)) do
      process.wait_until(function()
        return not process.alive(tonumber(pid))
      end, "the remote command to end")
    end
  end)

  it("asks once for sudo's password", function()
    project:write(
      "hosts.yaml",
      json.encode({
        targets = { fleet.addresses[1], fleet.addresses[2] },
        config = { ssh = { port = fleet.port } },
      })
    )
    local flags =
      "-i hosts.yaml -t all -u ops --no-host-key-check --run-as root --sudo-password-prompt"
    local terminal <close> =
      project:terminal(("moonherd command run whoami %s --private-key %s"):format(flags, fleet.key))
    terminal:wait_for("sudo password:")
    terminal:enter("ops-secret")
    terminal:wait()
    assert.matches(
      "^Please enter the sudo password:\nFinished on [^\n]* %(2%):\n  root\n",
      terminal:screen()
    )
  end)

  it("runs a YAML plan that asks whom to become", function()
    local who = { command = "whoami", targets = "h1" }
    project:write("who.yaml", json.encode({ steps = { who } }))
    project:write(
      "ask.yaml",
      [[
      steps:
        - { name: user, eval: "${prompt('User', 'default' => 'root')}" }
        - { command: whoami, targets: h1, run_as: $user }
        - { plan: who.yaml, run_as: root }
        - { plan: who.yaml }]]
    )
    local terminal <close> =
      project:terminal("moonherd plan run ask.yaml -v --sudo-password ops-secret")
    terminal:wait_for("User %[root%]:")
    terminal:enter("app")
    assert.equal(0, terminal:wait())
    assert.matches("\n  app\n.*\n  root\n.*\n  ops\n", terminal:screen())
  end)

  it("runs a raw command", function()
    local document = project:json({ "command", "run", "echo hi", "-t", "h1", "--raw" })
    assert.equal("hi\n", document.items[1].value.stdout)
  end)
end)

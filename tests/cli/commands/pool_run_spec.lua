local files = require("tests.support.files")
local json = require("moonherd.core.json")
local postgres = require("tests.support.postgres")
local process = require("tests.support.process")
local tables = require("moonherd.base.tables")

postgres.on_both(describe, function(new_place)
  local project, env

  local function start(line)
    return process.start({ "sh", "-c", "exec moonherd " .. line }, { cwd = project, env = env })
  end

  local function run(line)
    return start(line):wait()
  end

  local function data(line)
    local result = run(line .. " --format json")
    assert.equal(0, result.status, result.stdout .. result.stderr)
    return json.decode(result.stdout)
  end

  local function free()
    return #data("pool list --status free").hosts
  end

  ---Returns once the command runs. Its child holds a lock for as long as it lives.
  local function start_holding(flags)
    local job = start(
      ("pool run --owner ci %s -- sh -c 'flock alive sh -c \"echo up; sleep 600\"; :'"):format(
        flags
      )
    )
    process.wait_until(function()
      return job:stdout():find("up") or not job:running()
    end)
    return job
  end

  local function wait_for_command_to_end()
    process.check({ "flock", "--wait", "30", "alive", "true" }, { cwd = project })
  end

  before_each(function()
    local host = "{name: %s, connection: {config: {transport: local}}}"
    project = files.directory({
      ["bolt-project.yaml"] = "name: spec\n",
      ["inventory.yaml"] = "targets: [production]\n",
      ["pool.yaml"] = ("hosts: [%s, %s, %s]"):format(host, host, host):format("h1", "h2", "h3"),
    })
    env = { MOONHERD_STORE = new_place(), PATH = files.build .. "/bin:" .. os.getenv("PATH") }
    data("pool apply pool.yaml --no-check")
  end)

  it("gives a command an inventory of its hosts, and releases them", function()
    local result = run("pool run --count 2 -- moonherd command run true -t all --format json")
    assert.equal(0, result.status, result.stderr)
    local items = json.decode(result.stdout).items
    assert.same({ h1 = true, h2 = true }, tables.set(tables.pluck(items, "target")))
    assert.equal(3, free())
  end)

  it("passes on the command's status, and records the hosts #plain", function()
    local result =
      run([[pool run --owner ci -- sh -c 'echo $MOONHERD_LEASE $MOONHERD_HOSTS; exit 7']])
    assert.same({ 7, "ci h1\n" }, { result.status, result.stdout })
    local record = data("runs show")
    assert.equal("failure", record.status)
    assert.same({
      { action = "allocated", host = "h1", owner = "ci" },
      { action = "released", host = "h1", owner = "ci" },
    }, record.pool)
    assert.equal(127, run("pool run -- no-such-program").status)
    assert.equal(3, free())
  end)

  it("keeps passwords out of the inventory's file #plain", function()
    env.MOONHERD_STORE_PASSPHRASE = "a long passphrase"
    data("pool add far --host 127.0.0.1 -p hunter2 --label far=yes --no-check")
    local plan = [[print(require("moonherd").get_target("far").password:unwrap():reverse())]]
    files.write(project .. "/show.lua", plan)
    local line = [[sh -c 'cat "$MOONHERD_INVENTORY"; lua5.4 show.lua']]
    local result = run("pool run --filter far --no-check -- " .. line)
    assert.matches("127.0.0.1.*2retnuh", result.stdout .. result.stderr)
    assert.is_nil(result.stdout:find("hunter2"))
  end)

  it("stops the command and releases on SIGTERM #plain", function()
    local job = start_holding("")
    assert.matches("already holds", run("pool run --owner ci -- true").stderr)
    job:signal("sigterm")
    assert.equal(128 + 15, job:wait().status)
    wait_for_command_to_end()
    assert.equal(3, free())
  end)

  it("stops the command when moonherd is killed #plain", function()
    start_holding(""):signal("sigkill")
    wait_for_command_to_end()
  end)

  it("stops the command when the lease is lost #long", function()
    local job = start_holding("--ttl 3")
    data("pool release ci")
    local result = job:wait()
    assert.equal(1, result.status)
    assert.matches("ran out or was released", result.stderr)
    wait_for_command_to_end()
  end)

  it("renews an owner's hosts, and names them as lease:OWNER #plain", function()
    data("pool allocate --owner ci --count 2 --ttl 1h")
    assert.matches("h2 +allocated to ci", run("runs show").stdout)
    local first = data("pool show h1").allocations[1].expires
    local renewed = data("pool renew ci").expires
    assert.is_true(renewed > first)
    assert.equal(renewed, data("pool renew ci --ttl 1m").expires)
    assert.equal(2, data("command run true -t lease:ci").target_count)
    assert.matches("Give %-t lease:ci again", run("command run true --rerun all").stderr)
    assert.is_nil(run("command run true -t lease:ci --limit production").stdout:find("h1"))
    data("pool release ci")
    assert.matches("'ci' holds no hosts", run("pool renew ci").stderr)
    assert.matches("'ci' holds no hosts", run("command run true -t lease:ci").stderr)
  end)
end)

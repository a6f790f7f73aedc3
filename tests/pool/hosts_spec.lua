local files = require("tests.support.files")
local postgres = require("tests.support.postgres")
local support = require("tests.support.pool")
local uv = require("luv")

local names, failure = support.names, support.failure
local UNCHECKED = { check = false }

after_each(support.close_all)

local function apply(pool, text)
  return pool:apply(files.write(files.scratch() .. "/pool.yaml", text), UNCHECKED)
end

postgres.on_both(describe, function(new_place, database)
  local place, herd, pool

  before_each(function()
    place = new_place()
    local it = support.open(place)
    herd, pool = it.herd, it.pool
  end)

  it("adds with defaults, updates, labels and removes", function()
    pool:add(
      { name = "h1", connection = { private_key = "keys/a" }, labels = { a = 1 } },
      UNCHECKED
    )
    assert.matches("already has", failure(pool.add, pool, { { name = "h2" }, { name = "h1" } }).msg)
    pool:update("h1", { user = "", port = 2222, private_key = "-" }, UNCHECKED)
    pool:label("h1", { a = false, b = "2" })
    local connection = { host = "h1", user = "root", port = 2222 }
    assert.same(
      { { name = "h1", connection = connection, labels = { b = "2" } } },
      pool:export().hosts
    )
    assert.equal("moonherd/pool-unknown-host", failure(pool.remove, pool, { "h1", "h9" }).kind)
    assert.same({ "h1" }, pool:remove("h1").removed)
    assert.same({}, (pool:list()))
  end)

  it("refuses a second name for one machine", function()
    local inventory = { targets = { { name = "listed", uri = "ops@Lab.example" } } }
    pool = support.open(place, { inventory = inventory }).pool
    local function add(name, connection)
      return pool:add({ name = name, connection = connection }, UNCHECKED)
    end
    add("lab.example")
    add("port", { host = "lab.example", port = 2222 })
    add("far", { host = "lab.example", config = { ssh = { proxyjump = "gate" } } })
    local expected = "'lab.example' and '%w+' are one machine, at lab.example port 22,"
    assert.matches(expected, failure(add, "twin", { host = "LAB.example", user = "ops" }).msg)
    assert.matches(expected, failure(add, "listed", { inventory = true }).msg)
    assert.matches(expected, failure(pool.update, pool, "port", { port = 22 }).msg)
    local twice = "hosts: [{name: a, connection: {host: x}}, {name: x}]"
    assert.matches("one machine", failure(apply, pool, twice).msg)
    assert.equal("far lab.example port", names(pool:list()))
    local renamed = apply(pool, "hosts: [{name: renamed, connection: {host: lab.example}}]")
    assert.same({ "renamed" }, renamed.added)
  end)

  it("takes a DNS name and its address for one machine", function()
    pool:add({ name = "named", connection = { host = "localhost" } }, UNCHECKED)
    local numbered = { name = "numbered", connection = { host = "127.0.0.1" } }
    assert.matches(
      "one machine, at 127.0.0.1 port 22",
      failure(pool.add, pool, numbered, UNCHECKED).msg
    )
    assert.matches("one machine", failure(pool.add, pool, { name = "LOCALHOST" }, UNCHECKED).msg)
    pool:update("named", { port = 2022 }, UNCHECKED)
    assert.same({ "numbered" }, pool:add(numbered, UNCHECKED).added)
  end)

  it("applies all or nothing, and keeps allocations", function()
    pool:apply({ hosts = support.hosts({}, {}, {}) }, UNCHECKED)
    pool:allocate({ owner = "a", check = false })
    pool:quarantine("h1", "broken")
    local before = pool:export()
    local err = failure(apply, pool, "hosts: [{name: h2, labels: {x: y}}, {name: h4}]")
    assert.matches("Cannot remove 'h1': it is allocated to 'a'", err.msg)
    assert.same(before, (pool:export()))

    local hosts = support.hosts({ x = "y" }, {}, {}, {})
    table.remove(hosts, 3)
    local changes = pool:apply({ hosts = hosts }, UNCHECKED)
    assert.same(
      { { "h4" }, { "h1" }, { "h3" } },
      { changes.added, changes.changed, changes.removed }
    )
    assert.equal("h1", names(pool:list({ owner = "a", status = "quarantined" })))
  end)

  it("refuses an apply whose checkpoint is stale", function()
    local function apply_at(checkpoint, labels)
      local opts = { checkpoint = checkpoint, check = false }
      return pool:apply({ hosts = support.hosts(labels) }, opts).checkpoint
    end
    local first = apply_at(0, {})
    assert.matches("not empty", failure(apply_at, 0, {}).msg)
    assert.equal(first, apply_at(first, {}))
    pool:label("h1", { x = "y" })
    assert.matches("at checkpoint 2, not 1", failure(apply_at, first, {}).msg)
    assert.equal(3, apply_at(select(2, pool:list()), {}))
  end)

  it("stores no secret in the clear, exports none, and keeps them through an export", function()
    if database == "PostgreSQL" then
      uv.os_setenv("MOONHERD_STORE_PASSPHRASE", "phrase")
      finally(function()
        uv.os_unsetenv("MOONHERD_STORE_PASSPHRASE")
      end)
    end
    local text = [[
hosts:
- name: h1
  connection:
    password: hunter2
    private_key: "-----BEGIN PRIVATE KEY-----\nhunter2"
    config: {ssh: {sudo-password: {_plugin: env_var, var: UNSET, default: hunter2}}}
]]
    apply(pool, text)
    local store = require("moonherd.store").open(pool.runtime)
    local exported = herd.yaml.encode((pool:export()))
    local lease <close> = pool:allocate(UNCHECKED)
    local shown = herd.json.encode({ store:query("SELECT * FROM pool_hosts"), pool:list(), lease })
    assert.is_nil((exported .. shown):find("hunter2"))
    assert.same({}, apply(pool, exported).changed)
    assert.same({}, apply(pool, text).changed)
    local settings = lease.targets[1].transport_config
    assert.equal("hunter2", settings.password:unwrap())
    assert.equal("hunter2", settings["sudo-password"]:unwrap())
    assert.matches("\nhunter2$", settings["private-key"]["key-data"]:unwrap())
    local bare = "hosts: [{name: h1, connection: {password: {_stored: true}}}]"
    assert.matches("has no stored", failure(apply, support.open(new_place()).pool, bare).msg)
  end)

  it("serves the inventory by filter", function()
    pool:add(support.hosts({ rack = "a" }, { rack = "b" }, { rack = "a" }), UNCHECKED)
    local reference = { _plugin = "pool", filters = { "rack = a" } }
    local inventory = { groups = { { name = "rack", targets = { reference } } } }
    local other = support.open(place, { inventory = inventory }).herd
    local results = other.run_command("echo hi", "rack")
    assert.same({ "h1", "h3" }, results.names)
    assert.same({ rack = "a" }, results[1].target.vars.labels)
  end)
end)

describe("a host's settings", function()
  it("are encrypted by the same names as the history hides, and read back as they were", function()
    local it = support.open(files.scratch() .. "/store.db")
    local given = {
      api_key = "hunter1",
      passwd = 1234567,
      secret_access_key = "hunter2",
      tokens = { "hunter3" },
      url = "https://me:hunter4@example.com",
      region = "north",
    }
    local config = { transport = "remote", remote = given, pcp = { ["token-file"] = "/etc/t" } }
    config.ssh = { password = 7654321 }
    it.pool:add({ name = "h1", connection = { config = config } }, UNCHECKED)
    local rows = require("moonherd.store").open(it.pool.runtime):query("SELECT * FROM pool_hosts")
    local shown = rows[1].connection .. it.herd.json.encode((it.pool:list()))
    assert.is_nil(shown:find("hunter") or shown:find("1234567") or shown:find("7654321"))
    assert.matches("/etc/t.*north", rows[1].connection)
    local read = it.pool:preview().targets[1].config
    assert.equal("7654321", read.ssh.password:unwrap())
    for name, value in pairs(given) do
      assert.same(value, require("moonherd.secrets.sensitive").reveal(read.remote[name]))
    end
  end)
end)

describe("a pool file", function()
  local pool
  before_each(function()
    pool = support.open(files.scratch() .. "/store.db").pool
  end)

  it("keeps labels as they are spelt, however it was saved", function()
    apply(
      pool,
      "\u{FEFF}hosts:\r\n- name: 007\r\n  connection: {port: '22'}\r\n  labels: {v: 7.10, gpu: no, e: }\r\n"
    )
    assert.same({ v = "7.10", gpu = "no", e = "" }, pool:show("007").labels)
    apply(pool, '{"hosts": [{"name": "j", "connection": {"host": "::1"}, "labels": {"n": 4}}]}')
    assert.equal("::1", pool:allocate(UNCHECKED).targets[1].host)
  end)

  it("names the line and the cause of a mistake, and changes nothing", function()
    apply(pool, "hosts: [{name: kept}]")
    for text, expected in pairs({
      [""] = ":1: .*just 'hosts'",
      ["hosts:\n"] = ":1: .*just 'hosts'",
      ["host:\n- name: a"] = ":1: .*just 'hosts'",
      ["hosts:\n- name: a\n- name: [\n"] = ":%d: Invalid pool file",
      ["hosts:\n- name: a\n- name: ''"] = ":3: Invalid host 2: it has no name",
      ["hosts:\n- name: a\n- name: a"] = ":3: Invalid host 2: .* also that of host 1",
      ["hosts:\n- a"] = ":2: Invalid host 1: it must be a map",
      ["hosts:\n- name: a b"] = ":2: .*letters, digits",
      ["hosts:\n- name: a\n  lables: {}"] = ":3: .*Did you mean 'labels'",
      ["hosts:\n- name: a\n  labels: [x]"] = ":3: .*must be a map",
      ["hosts:\n- name: a\n  labels:\n    x: [1]"] = ":4: .*label 'x' must be text",
      ["hosts:\n- name: a\n  labels:\n    _plugin: task"] = ":4: .*cannot come from a plugin",
      ["hosts:\n- name: a\n  connection:\n    port: 99999"] = ":4: .*port must be",
      ["hosts:\n- name: a\n  connection:\n    host: u:pw@a"] = ":4: .*host must be",
      ["hosts:\n- name: a\n  connection:\n    config: {transport: shh}"] = ":4: .*Unknown transport",
      ["hosts:\n- name: a\n  connection:\n    config: {ssh: {tty: 3}}"] = ":4: .*tty",
    }) do
      assert.matches("pool.yaml" .. expected, tostring(failure(apply, pool, text)))
    end
    assert.equal("kept", names(pool:list()))
  end)
end)

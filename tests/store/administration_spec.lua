local files = require("tests.support.files")
local postgres = require("tests.support.postgres")
local process = require("tests.support.process")
local stacks = require("tests.support.stacks")
local std = require("moonherd.stdlib")
local stores = require("moonherd.store")
local uv = require("luv")

local failure = stacks.failure

local UNCHECKED = { check = false }

after_each(function()
  stacks.close_all()
  uv.os_unsetenv("MOONHERD_STORE_PASSPHRASE")
end)

local function run(place, args, env)
  return process.moonherd(
    { args[1], args[2], "--store", place, table.unpack(args, 3) },
    { env = env }
  )
end

local function succeed(...)
  local result = run(...)
  assert.equal(0, result.status, result.stderr)
  return result.stdout
end

local function declare(stack, params)
  local env_vars = { TOKEN = params.token } -- A secret within a secret.
  stack:add("said", std.command("true", { env_vars = env_vars }), { on = "a" })
  return { token = params.token }
end

local function fill(place)
  local world = stacks.open(place)
  world.up(declare, { params = { token = world.herd.sensitive("hunter3") } })
  local connection = { password = "hunter2" }
  world.pool:add({ { name = "h1", connection = connection, labels = { rack = "é" } } }, UNCHECKED)
  return world
end

local function assert_whole(place)
  local world = stacks.open(place)
  assert.same({ same = 1 }, world.preview(declare).counts)
  assert.equal("hunter3", world.stack:output().token:unwrap())
  assert.equal("hunter2", world.pool:preview().targets[1].password:unwrap())
  return world
end

postgres.on_both(describe, function(new_place, database)
  describe("store rekey #plain", function()
    local tag = database == "SQLite" and " #long" or "" -- Each derivation of a key is slow.

    it("changes the passphrase, and lets nobody write with the old one" .. tag, function()
      uv.os_setenv("MOONHERD_STORE_PASSPHRASE", "old")
      local place = new_place()
      local stale = fill(place)
      local new = { MOONHERD_NEW_PASSPHRASE = "new" }
      local lock = stale.herd.lock("busy")
      assert.matches("is in use by", run(place, { "store", "rekey" }, new).stderr)
      lock:release()
      succeed(place, { "store", "rekey" }, new)
      local late = { { name = "h2", connection = { password = "hunter4" } } }
      assert.matches("was changed", failure(stale.pool.add, stale.pool, late, UNCHECKED).msg)
      assert.matches("is not the one", run(place, { "store", "rekey" }, new).stderr)
      uv.os_setenv("MOONHERD_STORE_PASSPHRASE", "new")
      assert_whole(place)
    end)

    it("changes nothing if it fails half way #long", function()
      uv.os_setenv("MOONHERD_STORE_PASSPHRASE", "old")
      local place = new_place()
      local store = stores.open(fill(place).pool.runtime)
      local sealed = store:secrets():seal("x")
      local fixed = ("CREATE TABLE stack_z (value TEXT CHECK (value = '%s'))"):format(sealed)
      store:write("spec", { { fixed }, { "INSERT INTO stack_z VALUES (?)", sealed } })
      local failed = run(place, { "store", "rekey" }, { MOONHERD_NEW_PASSPHRASE = "new" })
      assert.matches("check constraint", failed.stderr:lower())
      assert_whole(place)
    end)
  end)
end)

describe("store rekey #plain", function()
  it("replaces a key file, even after a change that was killed before its last step", function()
    local place = files.scratch() .. "/store.db"
    fill(place)
    local first = files.read(place .. ".key")
    succeed(place, { "store", "rekey", "--key-file" })
    assert.not_equal(first, files.read(place .. ".key"))
    assert.equal(first, files.read(place .. ".key.old"))
    assert.equal("600", files.mode(place .. ".key"))
    assert_whole(place)
    assert(os.rename(place .. ".key", place .. ".key.new"))
    files.write(place .. ".key", first)
    assert_whole(place)
    succeed(place, { "store", "rekey", "--key-file" })
    assert.is_false(files.exists(place .. ".key.new"))
    assert_whole(place)
  end)

  it("turns a key file into a passphrase, and back #long", function()
    local place = files.scratch() .. "/store.db"
    fill(place)
    succeed(place, { "store", "rekey" }, { MOONHERD_NEW_PASSPHRASE = "new" })
    assert.is_false(files.exists(place .. ".key"))
    succeed(place, { "store", "rekey", "--key-file" }, { MOONHERD_STORE_PASSPHRASE = "new" })
    assert_whole(place)
  end)

  it("needs to be told what to change to", function()
    assert.matches("NEW_PASSPHRASE", run(files.scratch() .. "/db", { "store", "rekey" }).stderr)
    local refused = run(postgres.url(), { "store", "rekey", "--key-file" })
    assert.matches("needs a passphrase", refused.stderr)
  end)
end)

describe("store move #plain", function()
  local place, url

  before_each(function()
    place = files.scratch() .. "/store.db"
    url = postgres.url()
  end)

  it("takes the pool, the stacks and the history, and retires the old store", function()
    local old = fill(place)
    old.pool:add({ { name = "h2", labels = { spare = "yes" } } }, UNCHECKED)
    succeed(place, { "pool", "allocate", "--owner", "ci", "--filter", "spare", "--no-check" })
    succeed(place, { "command", "run", "true", "-t", "localhost" })
    local runs = succeed(place, { "runs", "list", "--format", "json" })
    local hosts = succeed(place, { "pool", "list", "--format", "json" })
    assert.matches("set MOONHERD_STORE_PASSPHRASE", run(place, { "store", "move", url }).stderr)
    uv.os_setenv("MOONHERD_STORE_PASSPHRASE", "shared")
    succeed(place, { "store", "move", url })

    local decode = old.herd.json.decode
    assert.same(decode(runs), decode(succeed(url, { "runs", "list", "--format", "json" })))
    assert.same(decode(hosts), decode(succeed(url, { "pool", "list", "--format", "json" })))
    local new = assert_whole(url)
    assert.same(old.stack:history(), new.stack:history())
    assert.same({ delete = 1 }, new.stack:destroy().counts)

    assert.matches("has been moved", failure(old.pool.allocate, old.pool, UNCHECKED).msg)
    local refused = run(place, { "pool", "list" }).stderr
    assert.matches("has been moved to postgres://", refused)
    assert.is_nil(refused:find(postgres.PASSWORD, 1, true))
    assert.matches("has been moved", run(place, { "store", "move", postgres.url() }).stderr)
  end)

  it("takes any schema's values exactly, and can be run again if its commit was lost", function()
    local create = "CREATE TABLE spec_all (id BIGINT, data BYTEA, x DOUBLE PRECISION, note TEXT)"
    local schema = { name = "spec", migrations = { { create } } }
    local function open(at)
      return stores.open(stacks.open(at).pool.runtime, schema)
    end
    local insert = "INSERT INTO spec_all VALUES (?, ?, ?, ?)"
    local source = open(place)
    source:write("spec", { { insert, 1 << 62, stores.bytes("\0\255"), 0.1 }, { insert, 2 } })
    succeed(place, { "store", "move", url })
    postgres.psql(("DROP SCHEMA %s CASCADE; CREATE SCHEMA %s"):gsub("%%s", url:match("%%3D(.*)")))
    succeed(place, { "store", "move", url })
    local all = "SELECT * FROM spec_all ORDER BY id"
    assert.same(source:query(all), open(url):query(all))
  end)

  it("is refused while the store is in use, or if the destination is not empty", function()
    assert.matches("There is no store", run(place, { "store", "move", url }).stderr)
    local world = stacks.open(place)
    local lock = world.herd.lock("busy")
    assert.matches("is in use by", run(place, { "store", "move", url }).stderr)
    lock:release()
    assert.matches("starts with postgres://", run(place, { "store", "move", "other.db" }).stderr)
    succeed(url, { "pool", "list" })
    assert.matches("holds a store already", run(place, { "store", "move", url }).stderr)
    succeed(place, { "pool", "list" })
  end)
end)

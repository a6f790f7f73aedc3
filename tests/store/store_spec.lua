local Runtime = require("moonherd.runtime")
local fiber = require("moonherd.fiber")
local files = require("tests.support.files")
local postgres = require("tests.support.postgres")
local process = require("tests.support.process")
local stores = require("moonherd.store")
local uv = require("luv")

local FIRST =
  { "CREATE TABLE spec (id BIGINT PRIMARY KEY, note TEXT, data BYTEA, x DOUBLE PRECISION)" }
local SCHEMA = { name = "spec", migrations = { FIRST } }
local INSERT = "INSERT INTO spec (id, note) VALUES (?, ?)"

local runtimes = {}

local function open(place, schema)
  local runtime = Runtime.new({ store = place })
  table.insert(runtimes, runtime)
  return stores.open(runtime, schema or SCHEMA)
end

local function failure(fn, ...)
  local ok, err = pcall(fn, ...)
  assert.is_false(ok)
  return err
end

local function count(store)
  return store:query("SELECT count(*) AS n FROM spec")[1].n
end

after_each(function()
  while runtimes[1] do
    table.remove(runtimes):close()
  end
end)

postgres.on_both(describe, function(new_place)
  local place, store
  before_each(function()
    place = new_place()
    store = open(place)
  end)

  ---Keeps a transaction open on another connection, until the function that it gives is called.
  local function block_writers()
    local entered, done, changed = false, false, fiber.condition()
    local other = open(place)
    local future = fiber.start({}, other.transaction, other, "spec", function(transaction)
      transaction:query(INSERT, 100, "other")
      entered = true
      changed:notify_all()
      while not done do
        changed:wait()
      end
    end)
    while not entered do
      changed:wait()
    end
    return function()
      done = true
      changed:notify_all()
      future:wait()
    end
  end

  it("keeps values exactly", function()
    local bytes, text = ("\0\255'\\x"):rep(400000), "é'); DROP TABLE spec; -- ? $1"
    local insert = "INSERT INTO spec VALUES (?, ?, ?, ?)"
    store:write("spec", {
      { insert, math.mininteger, "", stores.bytes(""), 0.1 },
      { insert, true, nil, nil, 2.0 },
      { insert, math.maxinteger, text, stores.bytes(bytes) },
    })
    local rows = store:query("SELECT * FROM spec ORDER BY id")
    assert.same({ id = math.mininteger, note = "", data = "", x = 0.1 }, rows[1])
    assert.same({ id = 1, x = 2 }, rows[2])
    assert.same({ "integer", "float" }, { math.type(rows[2].id), math.type(rows[2].x) })
    assert.same({ math.maxinteger, text }, { rows[3].id, rows[3].note })
    assert.is_true(rows[3].data == bytes)
  end)

  it("speaks one dialect", function()
    local results = store:write("spec", {
      { INSERT, 1, "a" },
      { INSERT, 2, "B" },
      { "UPDATE spec SET note = note || '?' WHERE id > ?", 0 },
      { "SELECT note, id = 1 AS is_first FROM spec ORDER BY note" },
      { "SELECT sum(id) AS total, string_agg('TEXT', ',') AS list, now_ms() AS now FROM spec" },
    })
    assert.equal(2, results[3].changed)
    local sorted = { { note = "B?", is_first = 0 }, { note = "a?", is_first = 1 }, changed = 0 }
    assert.same(sorted, results[4])
    assert.same({ "3", "TEXT,TEXT" }, { tostring(results[5][1].total), results[5][1].list })
    assert.near(os.time(), results[5][1].now // 1000, 600)
  end)

  it("refuses text that either database could not keep", function()
    for _, text in ipairs({ "a\0b", "\255" }) do
      assert.matches("not UTF%-8", failure(store.write, store, "spec", { { INSERT, 1, text } }).msg)
    end
  end)

  it("sends and receives large batches", function()
    local statements = {}
    for i = 1, 3000 do
      statements[i] = { INSERT .. " RETURNING note", i, ("x"):rep(1000) }
    end
    assert.equal(3000, #store:write("spec", statements))
    assert.equal(3000, count(store))
  end)

  it("undoes a transaction that fails, even if it swallows the error", function()
    local twice = { { INSERT, 1, "a" }, { INSERT, 1, "b" } }
    assert.equal("moonherd/store-error", failure(store.write, store, "spec", twice).kind)
    failure(store.transaction, store, "spec", function(transaction)
      transaction:query(INSERT, 1, "a")
      error("stop")
    end)
    failure(store.transaction, store, "spec", function(transaction)
      transaction:query(INSERT, 1, "a")
      pcall(transaction.query, transaction, INSERT, 1, "b")
      transaction:queue(INSERT, 2, "c")
    end)
    assert.equal(0, count(store))
  end)

  it("undoes a transaction that is cancelled", function()
    local future
    future = fiber.start({}, store.transaction, store, "spec", function(transaction)
      transaction:query(INSERT, 1, "a")
      future:cancel()
    end)
    assert.equal("moonherd/cancelled", failure(future.wait, future).kind)
    store:write("spec", { { INSERT, 1, "b" } })
    assert.equal("b", store:query("SELECT note FROM spec")[1].note)
  end)

  it("loses no update between fibers and controllers", function()
    store:write("spec", { { INSERT, 0, "" } })
    local other = open(place)
    fiber.each({ store, other, store, other, store, other }, nil, function(it)
      for _ = 1, 5 do
        it:transaction("spec", function(transaction)
          local id = transaction:query("SELECT id FROM spec")[1].id
          fiber.yield()
          transaction:queue("UPDATE spec SET id = ?", id + 1)
        end, { durable = false })
      end
    end)
    assert.equal(30, store:query("SELECT id FROM spec")[1].id)
  end)

  it("lets other fibers run and read while one waits, and can give the wait up", function()
    local unblock = block_writers()
    local waiting = fiber.start({}, store.transaction, store, "spec", function(transaction)
      transaction:query(INSERT, 1, "a")
    end)
    fiber.sleep(0.05)
    assert.equal(0, store:read({ { "SELECT count(*) AS n FROM spec" } })[1][1].n)
    waiting:cancel()
    assert.equal("moonherd/cancelled", failure(waiting.wait, waiting).kind)
    unblock()
    store:write("spec", { { INSERT, 2, "b" } })
    assert.equal(2, count(store))
  end)

  it("migrates all or nothing, and refuses a newer schema", function()
    store:write("spec", { { INSERT, 1, "kept" } })
    local add = "ALTER TABLE spec ADD COLUMN extra BIGINT"
    failure(open, place, { name = "spec", migrations = { FIRST, { add, "NONSENSE" } } })
    local newer = open(place, { name = "spec", migrations = { FIRST, { add } } })
    assert.same({ note = "kept" }, newer:query("SELECT note, extra FROM spec")[1])
    local err = failure(open, place)
    assert.equal("moonherd/store-too-new", err.kind)
    assert.matches("version 2 of the 'spec' schema", err.msg)
    assert.equal(
      2,
      newer:query("SELECT version FROM moonherd_schemas WHERE name = 'spec'")[1].version
    )
  end)

  it("is created once when many come at once", function()
    local fresh = new_place()
    fiber.each({ 1, 2, 3, 4, 5, 6 }, nil, function(id)
      open(fresh):write("spec", { { INSERT, id, "" } })
    end)
    assert.equal(6, count(open(fresh)))
  end)

  it("names a lock's holder, and hands the lock to one who waits", function()
    local other, lock = open(place), store:lock("drain/a", { purpose = "a rollout" })
    for _, it in ipairs({ store, other }) do
      local err = failure(it.lock, it, "drain/a")
      assert.equal("moonherd/locked", err.kind)
      assert.matches("is held by .+@.+ %(pid %d+%) since .*, for a rollout$", err.msg)
    end
    other:lock("drain/b"):release()
    local waiter = fiber.start({}, other.lock, other, "drain/a", { wait = 60 })
    fiber.sleep(0.02)
    assert.is_true(lock:held())
    lock:release()
    assert.is_false(lock:held())
    waiter:wait():release()
    assert.is_nil(store:holder("drain/a"))
  end)

  it("frees the lock of a holder that is killed", function()
    local source = [[
      local runtime = require("moonherd.runtime").new({})
      require("moonherd.store").open(runtime):lock("l")
      print("held") io.stdout:flush()
      require("moonherd.fiber").sleep(600)]]
    local holder = process.start({ "lua5.4", "-e", source }, { env = { MOONHERD_STORE = place } })
    process.wait_until(function()
      return holder:stdout() == "held\n" or not holder:running()
    end)
    assert.matches("pid " .. holder.pid, store:holder("l"))
    holder:stop()
    store:lock("l", { wait = 60 }):release()
  end)

  it("encrypts with a passphrase, and detects a wrong or missing one #plain", function()
    finally(function()
      uv.os_unsetenv("MOONHERD_STORE_PASSPHRASE")
    end)
    uv.os_setenv("MOONHERD_STORE_PASSPHRASE", "right")
    local sealed = store:secrets():seal("hunter2\0")
    assert.not_equal(sealed, store:secrets():seal("hunter2\0"))
    assert.equal("hunter2\0", open(place):secrets():open(sealed))
    uv.os_setenv("MOONHERD_STORE_PASSPHRASE", "wrong")
    assert.matches("is not the one", failure(store.secrets, open(place)).msg)
    uv.os_unsetenv("MOONHERD_STORE_PASSPHRASE")
    assert.matches("set MOONHERD_STORE_PASSPHRASE", failure(store.secrets, open(place)).msg)
  end)
end)

describe("a SQLite store", function()
  it("lets a write wait for one that housekeeping has begun", function()
    local store = open(files.scratch() .. "/store.db")
    fiber.start({ daemon = true }, store.write, store, "spec", { { INSERT, 1, "a" } })
    fiber.yield()
    store:write("spec", { { INSERT, 2, "b" } })
    assert.equal(2, count(store))
  end)

  it("is private, and ignored by git", function()
    local directory = files.scratch() .. "/.moonherd"
    local store = open(directory .. "/store.db")
    assert.same(
      { "700", "600", "600" },
      { files.mode(directory), files.mode(store.name), files.mode(store.name .. "-wal") }
    )
    assert.equal("*\n", files.read(directory .. "/.gitignore"))
  end)

  it("makes a private key on first use, and never replaces a lost one", function()
    local path = files.scratch() .. "/store.db"
    local cipher = open(path):secrets()
    local sealed = cipher:seal("hunter2")
    assert.equal("600", files.mode(path .. ".key"))
    assert.equal("hunter2", open(path):secrets():open(sealed))
    assert.matches("damaged", failure(cipher.open, cipher, "AAAA" .. sealed).msg)
    os.remove(path .. ".key")
    local store = open(path)
    assert.matches("is missing", failure(store.secrets, store).msg)
    assert.is_false(files.exists(path .. ".key"))
    files.write(path .. ".key", ("A"):rep(43) .. "=\n")
    assert.matches("is not the one", failure(store.secrets, store).msg)
  end)

  it("leaves a file that is no database as it is", function()
    local path = files.write(files.scratch() .. "/notes", ("notes\n"):rep(100))
    assert.matches("not a database", failure(open, path).msg)
    assert.equal(("notes\n"):rep(100), files.read(path))
  end)
end)

describe("a PostgreSQL store", function()
  it("never shows a password", function()
    local at = "127.0.0.1:" .. postgres.start()
    for _, place in ipairs({
      "postgres://postgres:hunter2@" .. at .. "/postgres",
      "postgres://postgres@" .. at .. "/postgres?password=hunter2",
      "postgres://postgres:x@hunter2@" .. at .. "/postgres",
      "postgres://postgres:1/hunter2@" .. at .. "/postgres",
      "postgres://postgres:hunter2%zz@" .. at .. "/postgres",
      "mysql://postgres:hunter2@" .. at .. "/postgres",
      "host=127.0.0.1 password=hunter2",
    }) do
      local err = failure(open, place)
      assert.equal("moonherd/store-error", err.kind)
      assert.is_nil(err.msg:find("hunter2"), err.msg)
    end
    assert.equal("postgres://postgres@" .. at .. "/postgres", open(postgres.url()).name)
  end)

  it("gives up on a server that stalls, and commits nothing", function()
    local store = open(postgres.url())
    local patient, backend = store.driver.answer_timeout, nil
    local err = failure(store.transaction, store, "spec", function(transaction)
      transaction:queue(INSERT, 1, "a")
      backend = transaction:query("SELECT pg_backend_pid() AS pid")[1].pid
      uv.kill(backend, "sigstop")
      store.driver.answer_timeout = 0.05
      transaction:query("SELECT 1")
    end)
    uv.kill(backend, "sigcont")
    store.driver.answer_timeout = patient
    assert.matches("did not answer", err.msg)
    assert.equal(0, count(store))
  end)

  it("connects again after the server dropped it, and knows that its locks are gone", function()
    local store = open(postgres.url())
    local lock = store:lock("l")
    assert.equal(0, count(store))
    postgres.psql([[SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
      WHERE application_name = 'moonherd']])
    assert.is_false(lock:held())
    assert.equal(0, count(store))
  end)
end)

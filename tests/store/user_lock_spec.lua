local files = require("tests.support.files")
local postgres = require("tests.support.postgres")

local function instance(store, noop)
  local inventory = { config = { transport = "local" }, targets = { "a", "b" } }
  local config = { project = files.scratch(), store = store, inventory = inventory, noop = noop }
  return require("moonherd").new(config)
end

postgres.on_both(describe, function(new_store, database)
  it("a lock names its holder, and lets a waiter in once it is released #plain", function()
    local store = new_store()
    local first <close> = instance(store)
    local second <close> = instance(store)
    local lock = first.lock("web", { purpose = "draining" })
    local _, err = pcall(second.lock, "web")
    assert.equal("moonherd/locked", err.kind)
    assert.matches("held by .*pid %d+.*for draining", err.msg)
    local waiter = second.background(function()
      return second.lock("web", { wait = 60 }):held()
    end)
    first.sleep(0.03)
    assert.equal("running", waiter.state)
    lock:release()
    assert.is_true(waiter:wait())
  end)

  it("a play stops between batches when it has lost its lock #plain", function()
    local store = new_store()
    local herd <close> = instance(store)
    local function lose()
      if database == "SQLite" then
        return os.remove(store .. ".locks/_web")
      end
      postgres.psql(
        "SELECT pg_terminate_backend(pid, 60000) FROM pg_locks WHERE locktype = 'advisory'"
      )
    end
    local recap = herd.play({
      targets = "all",
      lock = { name = "web", wait = 1 },
      serial = 1,
      gather_facts = false,
      catch_errors = true,
      tasks = { lose },
    })
    assert.equal("it lost the lock 'web'", recap.stopped)
    assert.equal("never_started", recap.hosts.b.status)
  end)
end)

describe("herd.lock #plain", function()
  it("is not taken in a dry run, and is released by a play that fails", function()
    local store = files.scratch() .. "/store.db"
    local dry <close> = instance(store, true)
    local real <close> = instance(store)
    local _ <close> = dry.lock("web")
    local play = { targets = "a", lock = "web", gather_facts = false, tasks = { "false" } }
    assert.equal("moonherd/play-failure", select(2, pcall(real.play, play)).kind)
    assert.is_true(real.lock("web"):held())
  end)

  it("refuses a name that is none", function()
    local herd <close> = instance(files.scratch() .. "/store.db")
    assert.matches("needs a name", select(2, pcall(herd.lock, "a\0")).msg)
    local play = { targets = "a", lock = { name = "x", wiat = 1 }, tasks = { "true" } }
    assert.matches("unknown option 'wiat'", select(2, pcall(herd.play, play)).msg)
  end)
end)

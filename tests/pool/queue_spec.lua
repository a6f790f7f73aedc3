local files = require("tests.support.files")
local notifications = require("moonherd.store.notifications")
local postgres = require("tests.support.postgres")
local process = require("tests.support.process")
local stores = require("moonherd.store")
local support = require("tests.support.pool")
local uv = require("luv")

local names, failure = support.names, support.failure

after_each(support.close_all)

postgres.on_both(describe, function(new_place)
  local place, pool

  before_each(function()
    place = new_place()
    pool = support.open(place).pool
    pool:add(support.hosts({ rack = "a" }, { rack = "a" }, { rack = "b" }), { check = false })
  end)

  ---Starts another controller, and returns once it is in the queue.
  local function waiter(owner, count, rack)
    local line =
      "exec %s/bin/moonherd pool allocate --wait 600 --owner %s --count %d --filter rack=%s"
    local started = process.start(
      { "sh", "-c", line:format(files.build, owner, count, rack) },
      { cwd = files.scratch(), env = { MOONHERD_STORE = place } }
    )
    process.wait_until(function()
      return started:stderr():find("Waiting up to") or not started:running()
    end)
    return started
  end

  local function take(owner, rack, wait)
    return pool:allocate({ owner = owner, filters = "rack = " .. rack, keep = true, wait = wait })
  end

  it("serves waiters in order, and lets requests for other hosts pass", function()
    take("first", "a")
    local large = waiter("large", 2, "a")
    local small = waiter("small", 1, "a")
    assert.matches("kept for an earlier request ruled out 1", failure(take, "late", "a").msg)
    assert.equal("h3", names(take("other", "b")))
    pool:release("first")
    assert.equal(0, large:wait().status)
    assert.equal("h1 h2", names(pool:list({ owner = "large" })))
    pool:release("large")
    assert.equal(0, small:wait().status)
  end)

  it("keeps a waiter's place while it tests a host that does not answer #long", function()
    local silent = assert(uv.new_tcp())
    assert(silent:bind("127.0.0.1", 0))
    local connection = { host = "127.0.0.1", port = silent:getsockname().port }
    pool:add({ name = "dead", connection = connection, labels = { rack = "b" } })
    take("first", "b")
    local early = waiter("early", 1, "b")
    silent:listen(8, function() end)
    process.wait_until(function()
      return pool:show("dead").allocations[1]
    end)
    pool:release("first")
    assert.equal("moonherd/pool-exhausted", failure(take, "late", "b", 8).kind)
    silent:close()
    assert.equal(0, early:wait().status)
    assert.equal("h3", names(pool:list({ owner = "early" })))
  end)

  it("forgets a waiter that gave up or was stopped #plain", function()
    take("first", "a")
    failure(pool.allocate, pool, { count = 2, filters = "rack = a", wait = 0.01 })
    local stopped = waiter("large", 2, "a")
    stopped:signal("sigterm")
    stopped:wait()
    assert.equal("h2", names(take("next", "a")))
  end)

  it("forgets a waiter that was killed #long", function()
    take("first", "a")
    waiter("large", 2, "a"):stop()
    assert.equal("h2", names(take("next", "a", 600)))
  end)

  it("holds nobody up for a request that cannot be met #plain", function()
    local hopeless = waiter("large", 3, "a")
    assert.equal("h1", names(take("next", "a")))
    hopeless:stop()
  end)

  it("lets an owner grow past a request that waits for its hosts #plain", function()
    take("first", "a")
    local large = waiter("large", 2, "a")
    local opts = { owner = "first", filters = "rack = a", count = 2, resize = true }
    assert.equal("h1 h2", names(pool:allocate(opts)))
    large:stop()
  end)
end)

it("wakes a waiter on PostgreSQL by a notification from another controller", function()
  local place = postgres.url()
  local listener = support.open(place)
  local store = stores.open(listener.pool.runtime)
  notifications.wait(store, 3600) -- The first only begins to listen.
  local waiting = listener.herd.background(function()
    notifications.wait(store, 3600)
  end)
  listener.herd.sleep(0.1)
  assert.equal("running", waiting.state)
  support.open(place).pool:release("nobody")
  waiting:wait()
end)

local fiber = require("moonherd.fiber")
local files = require("tests.support.files")
local postgres = require("tests.support.postgres")
local process = require("tests.support.process")
local stacks = require("tests.support.stacks")
local std = require("moonherd.stdlib")
local stores = require("moonherd.store")

local failure = stacks.failure

after_each(stacks.close_all)

local function open(place)
  return stores.open(stacks.open(place).pool.runtime)
end

local function drop_connections()
  postgres.psql([[SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
    WHERE application_name = 'moonherd']])
end

local function await(condition)
  assert(fiber.within(60, function()
    while not condition() do
      fiber.sleep(0.01)
    end
  end))
end

describe("a lock that went with its connection", function()
  it("is taken again without its holder's asking", function()
    local place = postgres.url()
    local lock = open(place):lock("l", { regain = true })
    drop_connections()
    assert.is_false(lock:held())
    await(function()
      return lock:held()
    end)
    local other = open(place)
    assert.equal("moonherd/locked", failure(other.lock, other, "l").kind)
    lock:release()
    other:lock("l"):release()
  end)

  it("stays lost if another has it, or has had it", function()
    local place = postgres.url()
    local lock = open(place):lock("l")
    drop_connections()
    local other = open(place)
    local rival = other:lock("l")
    assert.is_false(lock:regain())
    drop_connections()
    assert.is_false(lock:regain())
    assert.is_true(rival:regain())
    rival:release()
    assert.is_false(lock:regain())
    lock:release()
    other:lock("l", { wait = 60 }):release()
  end)
end)

describe("a stack's update #plain", function()
  ---Starts an update whose script lasts until the file `go` exists.
  local function begin_bootstrap(world)
    local script = "echo began >>log; until [ -e go ]; do sleep 0.02; done; echo ended >>log"
    local update = world.herd.background(function()
      return world.up(function(stack)
        local undo = ("echo destroyed >>%s/log"):format(world.root)
        stack:add(
          "boot",
          std.command(script, { cwd = world.root, on_destroy = undo }),
          { on = "a" }
        )
      end)
    end)
    await(function()
      return files.exists(world.root .. "/log")
    end)
    return update
  end

  it("records a script that ends while the server is down", function()
    local world = stacks.open(postgres.url())
    local update = begin_bootstrap(world)
    postgres.crash()
    files.write(world.root .. "/go", "")
    await(function()
      return world.events.log[1]
    end)
    postgres.recover()
    assert.same({ create = 1 }, update:wait().counts)
    assert.same({ same = 1 }, world.up().counts)
    assert.equal("began\nended\n", files.read(world.root .. "/log"))
  end)

  it("writes nothing more once another has had its lock", function()
    local place = postgres.url()
    local world = stacks.open(place)
    local update = begin_bootstrap(world)
    drop_connections()
    local rival = "require('moonherd').new({ store = %q }).lock('stack site@default'):release()"
    assert(os.execute(process.quote({ "lua5.4", "-e", rival:format(place) }))) -- Nothing here runs.
    files.write(world.root .. "/go", "")
    assert.matches("lost its store or its lock", failure(update.wait, update).msg)
    assert.equal("creating", world.stack:export().entries[1].pending)
  end)
end)

describe("PgBouncer", function()
  for name, settings in pairs({
    ["its last used session"] = "",
    ["its sessions in turn"] = "server_round_robin = 1\nmin_pool_size = 2",
    ["its only session"] = "default_pool_size = 1",
  }) do
    it("is refused in transaction mode, when it hands out " .. name, function()
      local place, pooler = postgres.pooler("pool_mode = transaction\n" .. settings)
      finally(function()
        pooler:stop()
      end)
      for _ = 1, 3 do
        assert.matches("pooler in transaction mode", failure(open, place).msg)
      end
    end)
  end

  it("gives a lock one holder in session mode", function()
    local place, pooler = postgres.pooler("pool_mode = session")
    finally(function()
      pooler:stop()
    end)
    local lock = open(place):lock("l")
    local other = open(place)
    assert.equal("moonherd/locked", failure(other.lock, other, "l").kind)
    lock:release()
    other:lock("l"):release()
  end)
end)

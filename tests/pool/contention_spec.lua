local files = require("tests.support.files")
local postgres = require("tests.support.postgres")
local process = require("tests.support.process")
local random = require("tests.support.random")
local support = require("tests.support.pool")
local uv = require("luv")

local CPUS = 4

-- Each CPU is a directory, which only one process can make. So the file system, not the pool,
-- is the judge of whether one was given out twice.
local WORKER = [[
local uv, herd = require("luv"), require("moonherd")
local pool, id, rounds, judged = herd.pool(), arg[1], tonumber(arg[2]), arg[3]
math.randomseed(tonumber(id))
for round = 1, rounds do
  local shareable, cpus = math.random(3) > 1, math.random(3)
  local lease <close> = pool:allocate({
    owner = id, count = 2, shareable = shareable, cpus = cpus, wait = 600, check = false,
  })
  local held = {}
  for _, target in ipairs(judged and lease.targets or {}) do
    local needed = shareable and cpus or 4
    for cpu = 1, 4 do
      local path = ("%s/%s.%d"):format(judged, target.name, cpu)
      if needed > 0 and uv.fs_mkdir(path, 448) then
        held[#held + 1], needed = path, needed - 1
      end
    end
    assert(needed == 0, target.name .. " is overdrawn")
  end
  print(round) io.stdout:flush()
  uv.sleep(judged and 3 or 0)
  for _, path in ipairs(held) do
    assert(uv.fs_rmdir(path))
  end
end
herd.close()
]]

after_each(support.close_all)

postgres.on_both(describe, function(new_place)
  local place, pool, script

  before_each(function()
    place, script = new_place(), files.write(files.scratch() .. "/worker.lua", WORKER)
    pool = support.open(place).pool
    local labels = { ["host.num_cpus"] = CPUS }
    pool:add(support.hosts(labels, labels, labels, labels, labels, labels), { check = false })
  end)

  local function start(...)
    local opts = { env = { MOONHERD_STORE = place }, cwd = files.scratch() }
    return process.start({ "lua5.4", script, ... }, opts)
  end

  local function contend(rounds)
    local workers, judged = {}, files.scratch()
    local store = require("moonherd.store").open(pool.runtime)
    store:transaction("pool", function(transaction) -- So that all 16 set off together.
      transaction:query("SELECT 1")
      for id = 1, 16 do
        workers[id] = start(id, rounds, judged)
      end
    end)
    for _, worker in ipairs(workers) do
      local run = worker:wait(600)
      assert.same({ 0, "" }, { run.status, run.stderr })
      assert.matches(rounds .. "\n$", run.stdout)
    end
    assert.equal(6, #pool:list({ status = "free", cpus = CPUS }))
  end

  local function check_balance()
    local hosts_of = {}
    for _, host in ipairs((pool:list())) do
      local used = 0
      for _, allocation in ipairs(host.allocations) do
        assert.is_true(allocation.shareable or #host.allocations == 1)
        used = used + allocation.taken["host.num_cpus"]
        hosts_of[allocation.owner] = (hosts_of[allocation.owner] or 0) + 1
      end
      assert.equal(CPUS - used, tonumber(host.available["host.num_cpus"] or CPUS))
    end
    for owner, count in pairs(hosts_of) do
      assert.equal(2, count)
      pool:release(owner, { check = false })
    end
    assert.equal(6, #pool:list({ status = "free", cpus = CPUS }))
  end

  local function kill(times)
    random.check(times, function(r)
      local workers = { start(1, 1e9), start(2, 1e9), start(3, 1e9) }
      process.wait_until(function()
        return workers[3]:stdout() ~= "" or not workers[3]:running()
      end)
      for _, worker in ipairs(r:shuffle(workers)) do
        uv.sleep(r:integer(0, 10))
        assert.equal(128 + 9, worker:stop().status)
      end
      -- A commit that the server had received may still land: this comes after it.
      pool:release("nobody")
      check_balance()
    end)
  end

  it("never double-books or overdraws with 16 processes at once #plain", function()
    contend(4)
  end)

  it("keeps the books balanced through kill -9 #plain", function()
    kill(5)
  end)

  it("does both at length #long", function()
    contend(100)
    kill(100)
  end)
end)

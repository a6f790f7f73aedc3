local files = require("tests.support.files")
local postgres = require("tests.support.postgres")
local process = require("tests.support.process")

local HOSTS = 10000

local FILL = [[
local herd, hosts = require("moonherd"), {}
for i = 1, %d do
  hosts[i] = { name = ("h%%05d"):format(i), labels = {
    ["host.num_cpus"] = 4 << i %% 3,
    ["host.mem_size"] = (16384 << i %% 4) + i // 4 .. " MiB", -- As from facts, they differ.
    ["os.distribution"] = i %% 5 == 0 and "rhel" or "debian",
    private_address = ("10.0.%%d.%%d"):format(i // 256, i %% 256),
    rack = "r" .. i %% 250,
  } }
end
herd.pool():apply({ hosts = hosts }, { check = false })
herd.close()
]]

-- From a cold start: it loads the pool's code and opens the store. The hosts are made up, so their
-- connections are not tested.
local ALLOCATE = [[
local herd = require("moonherd")
local began = herd.now()
local lease = herd.pool():allocate({ count = 2, cpus = 8, memory = "32 GiB", os = "debian", check = false })
local seconds = herd.now() - began
print(lease.targets[1], lease.targets[2])
herd.close()
print(seconds)
]]

local function contender(name, place)
  local env = { MOONHERD_STORE = place }
  process.check({ "lua5.4", "-e", FILL:format(HOSTS) }, { env = env })
  return { name = name, command = { "lua5.4", "-e", ALLOCATE }, env = env, self_timed = true }
end

return {
  title = "Allocate 2 of 10,000 hosts by CPUs, memory and OS",
  goals = { { under = 0.05 }, { under = 0.05, of = "moonherd, PostgreSQL" } },
  contenders = function()
    local shared = contender("moonherd, PostgreSQL", postgres.url())
    postgres.psql("VACUUM ANALYZE") -- As the server would within a minute.
    return { contender("moonherd", files.scratch() .. "/store.db"), shared }
  end,
  check = function(_, run)
    assert(run.stdout:find("^h00001\th00002\n"), "the wrong hosts were allocated")
  end,
}

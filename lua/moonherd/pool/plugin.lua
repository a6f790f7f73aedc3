---The inventory plugin `pool`: the hosts that a selection names. It allocates nothing.
local json = require("moonherd.core.json")
local listing = require("moonherd.pool.hosts.listing")
local tables = require("moonherd.base.tables")
local targets = require("moonherd.pool.hosts.targets")

local M = {}

---@async
---@param runtime moonherd.Runtime
---@param arguments moonherd.ListOpts
---@return (table|string)[] entries
function M.resolve_reference(runtime, arguments)
  local hosts = listing(runtime, "the pool plugin", arguments)
  ---@async
  return json.array(tables.map(hosts, function(host)
    return host.connection.inventory and host.name or targets.entry(runtime, host)
  end))
end

return M

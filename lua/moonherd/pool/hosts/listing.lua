---The hosts that a selection names. Listing takes no lock.
local database = require("moonherd.pool.database")
local options = require("moonherd.schema.options")
local placement = require("moonherd.pool.allocation.placement")
local records = require("moonherd.pool.hosts.records")
local requests = require("moonherd.pool.allocation.request")
local tables = require("moonherd.base.tables")

local LIST = tables.merge(requests.SELECTION, {
  owner = options.string,
  status = options.one_of("free", "allocated", "error", "quarantined"),
})

---@async
---@param runtime moonherd.Runtime
---@param caller string
---@param opts moonherd.ListOpts?
---@return moonherd.PoolHost[] hosts As loaded, in the order of their names.
---@return integer checkpoint
return function(runtime, caller, opts)
  local filters = requests.new(caller, opts, LIST).filters
  local store = database.store(runtime)
  local names
  if filters[1] then
    local survey = placement.survey(store, filters, true)
    for _, warning in ipairs(survey.warnings) do
      runtime.events:log("warn", warning)
    end
    names = survey.matching
  end
  local owner = opts and opts.owner
  local status = opts and opts.status
  ---@param allocation moonherd.PoolAllocation
  local function is_owners(allocation)
    return allocation.owner == owner
  end
  local hosts, checkpoint = records.list(store, names)
  local matching = tables.filter(hosts, function(host)
    return (not status or host.status == status)
      and (not owner or tables.find(host.allocations, is_owners))
  end)
  return matching, checkpoint
end

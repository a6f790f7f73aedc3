---Keeps one machine from being in the pool under two names, which could have an owner each.
local errors = require("moonherd.base.errors")
local json = require("moonherd.core.json")
local settings_of = require("moonherd.inventory.config").without_secrets

local M = {}

local DEFAULT_PORTS = { ssh = 22, winrm = 5986 }
-- So that adding one host does not decode all the others.
local CANDIDATES = [[
  SELECT name, connection FROM pool_hosts
  WHERE lower(connection) LIKE ? OR connection LIKE '%"inventory":true%']]

---@async
---@param runtime moonherd.Runtime
---@param name string
---@param connection moonherd.PoolConnection
---@return string? address nil unless it is reached over the network.
local function address_of(runtime, name, connection)
  local config = connection.config or {}
  local transport = config.transport or "ssh"
  local place, settings = connection, config[transport] or {} ---@type table, table
  if connection.inventory then
    local target = runtime.inventory:load().targets[name]
    transport = target and target.transport
    place = DEFAULT_PORTS[transport] and settings_of(target) or {}
    settings = place
  end
  if DEFAULT_PORTS[transport] and place.host then
    local port = place.port or settings.port or DEFAULT_PORTS[transport]
    local jump = settings.proxyjump and " behind " .. json.encode(settings.proxyjump) or ""
    return ("%s port %s%s"):format(place.host:lower(), port, jump)
  end
end

---@async
---@param runtime moonherd.Runtime
---@param hosts moonherd.HostDefinition[] With their connections complete.
---@param before table<string, moonherd.PoolHost>
---@return table<string, string> arrivals The names of those whose address is new, by that.
function M.arrivals(runtime, hosts, before)
  local arrivals = {}
  for _, host in ipairs(hosts) do
    local address, old = address_of(runtime, host.name, host.connection or {}), before[host.name]
    if address and not (old and address == address_of(runtime, old.name, old.connection)) then
      arrivals[address] = host.name
    end
  end
  return arrivals
end

---Raises `moonherd/pool-refused` if another host has the address of one that has arrived.
---@async
---@param runtime moonherd.Runtime
---@param transaction moonherd.Transaction With the change in it.
---@param arrivals table<string, string>
function M.refuse(runtime, transaction, arrivals)
  local first = next(arrivals)
  if not first then
    return
  end
  local host = next(arrivals, first) and "" or first:match("%S*")
  for _, row in ipairs(transaction:query(CANDIDATES, "%" .. host .. "%")) do
    local address = address_of(runtime, row.name, json.decode(row.connection))
    if (arrivals[address] or row.name) ~= row.name then
      local msg = "'%s' and '%s' are one machine, at %s, which could then have two owners. "
        .. "Nothing was changed"
      errors.raise("moonherd/pool-refused", msg:format(row.name, arrivals[address], address))
    end
  end
end

return M

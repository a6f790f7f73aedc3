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
  local place = connection ---@type table
  local settings = config[transport] or {}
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

---Raises `moonherd/pool-refused` if another host has the address of one of these.
---@async
---@param runtime moonherd.Runtime
---@param transaction moonherd.Transaction With the change in it.
---@param hosts moonherd.HostDefinition[] With their connections complete.
function M.refuse(runtime, transaction, hosts)
  local names = {} -- By address.
  for _, host in ipairs(hosts) do
    local address = address_of(runtime, host.name, host.connection)
    if address then
      names[address] = host.name
    end
  end
  local first = next(names)
  if not first then
    return
  end
  local host = next(names, first) and "" or first:match("%S*")
  for _, row in ipairs(transaction:query(CANDIDATES, "%" .. host .. "%")) do
    local address = address_of(runtime, row.name, json.decode(row.connection))
    if (names[address] or row.name) ~= row.name then
      local msg = "'%s' and '%s' are one machine, at %s, which could then have two owners. "
        .. "Nothing was changed"
      errors.raise("moonherd/pool-refused", msg:format(row.name, names[address], address))
    end
  end
end

return M

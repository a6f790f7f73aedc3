---Where a host is on the network, by whichever name it was given. Lookups never hold the pool's lock.
local fiber = require("moonherd.fiber")
local json = require("moonherd.core.json")
local settings_of = require("moonherd.inventory.config").without_secrets
local tables = require("moonherd.base.tables")

local M = {}

---By host, each as "ADDRESS port N". Hosts that have one in common are one machine.
---@alias moonherd.PoolAddresses table<string, string[]>

local WINRM_PORT = 5986
local LOOKUP_SECONDS = 10
local LOOKUPS_AT_ONCE = 32

---@async
---@param name string
---@return string[] addresses None if it is unknown, as a host may be added before its DNS record.
function M.look_up(name)
  local job <close> = require("moonherd.core.ssh").resolve(0, name)
  ---@async
  fiber.within(LOOKUP_SECONDS, function()
    while job:result() == nil do
      fiber.watch(job)
    end
  end)
  local found, list = job:result()
  local addresses = {}
  for address in (found and list or ""):gmatch("[^\0]+") do
    addresses[#addresses + 1] = address:match("^::ffff:([%d.]+)$") or address
  end
  return addresses
end

---@async
---@param runtime moonherd.Runtime
---@param host moonherd.HostDefinition|moonherd.PoolHost
---@return string? transport nil if it is in an inventory that this controller lacks.
---@return table settings
local function transport_of(runtime, host)
  local connection = host.connection or {}
  if connection.inventory then
    local target = runtime.inventory:load().targets[host.name]
    local transport = target and target.transport
    return transport, (transport == "ssh" or transport == "winrm") and settings_of(target) or {}
  end
  local config = connection.config or {}
  local transport = config.transport or "ssh"
  return transport,
    tables.merge(config[transport], { host = connection.host, port = connection.port })
end

---@async
---@param runtime moonherd.Runtime
---@param host moonherd.HostDefinition|moonherd.PoolHost
---@return string[]? addresses
local function addresses_of(runtime, host)
  local transport, settings = transport_of(runtime, host)
  if not transport then
    return nil
  elseif not settings.host or transport ~= "ssh" and transport ~= "winrm" then
    return { "host " .. host.name }
  end
  local name = settings.host
  local port = settings.port or WINRM_PORT
  local jump = settings.proxyjump
  if transport == "ssh" then
    local place = { host = name, port = settings.port, ["load-config"] = settings["load-config"] }
    local options = require("moonherd.transport.ssh.route").new(runtime, place).options
    name = options.hostname
    port = options.port
    jump = jump or options.proxyjump or options.proxycommand
  end
  -- Behind a jump host, a name means what it means there.
  local places = tables.extend({ (name:lower():gsub("%.$", "")) }, jump and {} or M.look_up(name))
  local behind = jump and " behind " .. require("moonherd.core.hash").sha256(json.encode(jump))
  return tables.map(tables.sorted_keys(tables.set(places)), function(place)
    return ("%s port %s%s"):format(place, port, behind or "")
  end)
end

---@async
---@param runtime moonherd.Runtime
---@param hosts (moonherd.HostDefinition|moonherd.PoolHost)[] With their connections complete.
---@return moonherd.PoolAddresses
function M.find(runtime, hosts)
  local found = {}
  fiber.each(hosts, LOOKUPS_AT_ONCE, function(host)
    found[host.name] = addresses_of(runtime, host)
  end)
  return found
end

---@param transaction moonherd.Transaction
---@param found moonherd.PoolAddresses Those of hosts that have left the pool are passed over.
function M.record(transaction, found)
  local insert = "INSERT INTO pool_addresses SELECT name, ? FROM pool_hosts WHERE name = ?"
  for name, addresses in pairs(found) do
    transaction:queue("DELETE FROM pool_addresses WHERE host = ?", name)
    for _, address in ipairs(addresses) do
      transaction:queue(insert, address, name)
    end
  end
end

return M

---An allocated host as its owner sees it, and the events of its life.
local capacity = require("moonherd.pool.allocation.capacity")
local json = require("moonherd.core.json")
local tables = require("moonherd.base.tables")

local M = {}

---@class moonherd.PoolNetwork
---@field network_name string?
---@field network_id string?
---@field addresses string[]

---Plain data, with no secret in it.
---@class moonherd.PoolInstance
---@field index integer From 1. It stays the same while the owner has the host.
---@field hostname string The host's name in the pool.
---@field endpoint { ip_address: string, port: integer?, user: string? }
---@field private_address string
---@field ip_address string The same as `private_address`.
---@field public_address string?
---@field networks moonherd.PoolNetwork[] In the order of their numbers.
---@field resources table<string, string[]> The ids that it got, such as those of GPUs.
---@field labels table<string, string>

---@param runtime moonherd.Runtime
---@param state "creating"|"started"|"deleting"|"deleted"
---@param owner string
---@param index integer
---@param hostname string? Not known while it is being created.
function M.announce(runtime, state, owner, index, hostname)
  runtime.events:publish({
    type = "pool_instance",
    state = state,
    owner = owner,
    index = index,
    hostname = hostname,
  })
end

---@param labels table<string, string>
---@return moonherd.PoolNetwork[]
local function networks_of(labels)
  local numbered = {}
  for key, value in pairs(labels) do
    local digits, field = key:match("^networks%.(%d+)%.([%l_]+)$")
    if field == "network_name" or field == "network_id" or field == "addresses" then
      local number = tonumber(digits) --[[@as number]]
      numbered[number] = numbered[number] or { addresses = json.array() }
      numbered[number][field] = field == "addresses" and json.array(capacity.split(value)) or value
    end
  end
  return json.array(tables.map(tables.sorted_keys(numbered), function(number)
    return numbered[number]
  end))
end

---@param booking moonherd.Booking
---@param host moonherd.PoolHost
---@param target moonherd.Target
---@return moonherd.PoolInstance
function M.new(booking, host, target)
  local address = target.host or host.name
  local private_address = host.labels.private_address or address
  return {
    index = booking.instance,
    hostname = host.name,
    endpoint = { ip_address = address, port = target.port, user = target.user },
    private_address = private_address,
    ip_address = private_address,
    public_address = host.labels.public_address,
    networks = networks_of(host.labels),
    resources = json.decode(booking.resources),
    labels = host.labels,
  }
end

return M

---What a host's definition may be.
local connections = require("moonherd.pool.hosts.connection")
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local json = require("moonherd.core.json")
local stores = require("moonherd.store")
local suggest = require("moonherd.base.suggest")

local M = {}

---@class moonherd.HostDefinition
---@field name string
---@field connection moonherd.PoolConnection?
---@field labels table<string, string|integer|boolean>?

local FIELDS = { name = true, connection = true, labels = true }
local LONGEST_NAME = 255
local LONGEST_LABEL = 2000 -- Bytes; a label must fit in a page of an index.

---@param key any
---@param value any
---@return string? complaint
local function check_label(key, value)
  if type(key) ~= "string" or key == "" or not stores.is_text(key) then
    return "the name of a label must be text that is not empty"
  elseif key == "_plugin" then -- Labels reach the inventory as vars, where it would be run.
    return "labels cannot come from a plugin"
  elseif type(value) ~= "string" and type(value) ~= "boolean" and math.type(value) ~= "integer" then
    return ("the label '%s' must be text"):format(key)
  elseif #key + #tostring(value) > LONGEST_LABEL or not stores.is_text(tostring(value)) then
    return ("the label '%.60s' must be UTF-8 of at most %d bytes"):format(key, LONGEST_LABEL)
  end
end

---@async
---@param runtime moonherd.Runtime
---@param host any
---@return string? complaint
---@return string? field
---@return any key Within that field.
local function check_host(runtime, host)
  if type(host) ~= "table" then
    return "it must be a map with a name"
  end
  for field in pairs(host) do
    if not FIELDS[field] then
      return ("unknown key '%s'.%s"):format(field, suggest.hint(field, FIELDS)), field
    end
  end
  local name = host.name
  if type(name) ~= "string" or name == "" then
    return "it has no name"
  elseif #name > LONGEST_NAME or not name:find("^[%w_][%w_.-]*$") then
    return "its name must be up to 255 letters, digits and _ . -", "name"
  end
  for field, check in pairs({ connection = connections.check_field, labels = check_label }) do
    if type(host[field] or {}) ~= "table" or json.is_array(host[field]) and host[field][1] then
      return ("its %s must be a map"):format(field), field
    end
    for key, value in pairs(host[field] or {}) do
      local complaint = check(key, value)
      if complaint then
        return complaint, field, key
      end
    end
  end
  if host.connection and host.connection.config then
    local entry = { name = name, config = connections.mask(host.connection).config }
    local ok, err = fiber.try(runtime.inventory.detached_target, runtime.inventory, entry)
    return not ok and err.msg or nil, "connection", "config"
  end
end

---Raises `moonherd/pool-invalid` unless these are definitions of distinct hosts.
---@async
---@param runtime moonherd.Runtime
---@param hosts any[]
---@param locate (fun(position: integer, field: string?, key: any): table)? Gives `file` and `line`.
function M.check(runtime, hosts, locate)
  local positions = {}
  for position, host in ipairs(hosts) do
    local complaint, field, key = check_host(runtime, host)
    if not complaint and positions[host.name] then
      complaint = ("the name '%s' is also that of host %d"):format(host.name, positions[host.name])
    end
    if complaint then
      local which = (locate or hosts[2]) and "host " .. position or "host"
      local details = locate and locate(position, field, key)
      errors.raise("moonherd/pool-invalid", ("Invalid %s: %s"):format(which, complaint), details)
    end
    positions[host.name] = position
  end
end

return M

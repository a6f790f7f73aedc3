---The `config` of an inventory: which transport reaches a target, and with what settings.
local data = require("moonherd.inventory.data")
local layers = require("moonherd.inventory.layers")
local sensitive = require("moonherd.base.sensitive")
local shape = require("moonherd.inventory.shape")
local suggest = require("moonherd.base.suggest")
local tables = require("moonherd.base.tables")

local M = {}

local TRANSPORT = { scalar = "text" }
local URI_PARTS = { "host", "port", "user", "password" }
local UNKNOWN = "Unknown transport '%s'.%s"

---@param inventory moonherd.Inventory
---@return moonherd.Shape shape That of a whole `config`.
function M.shape(inventory)
  local transports = inventory.runtime.transport_options
  return { keys = setmetatable(tables.merge(transports, { transport = TRANSPORT }), { __index = transports }) }
end

---@param inventory moonherd.Inventory
---@param container table
---@param key any
---@param label string?
---@return table config A checked copy of `container[key]`.
function M.check(inventory, container, key, label)
  local sources, transports = inventory.sources, inventory.runtime.transport_options
  local config = shape.check(sources, inventory.config_shape, container, key, label or "config")
  local name = config.transport
  if type(name) == "string" and not transports[name] then
    local msg = UNKNOWN:format(name, suggest.hint(name, transports))
    error(sources:error(container[key], "transport", msg, "bolt/unknown-transport"))
  end
  return config
end

---A null that a plugin gives lets the weaker layers show through.
---@param inventory moonherd.Inventory
---@return moonherd.Opener
local function opener(inventory)
  ---@async
  return function(value)
    value = inventory.open(value)
    if data.is_absent(value) then
      return nil
    end
    return value
  end
end

---@async
---@param target moonherd.Target
---@return table[] configs With those that are weaker than the inventory.
local function all_layers(target)
  return tables.extend(target:layers("config"), target.inventory.default_configs)
end

---@async
---@param target moonherd.Target
---@return string
function M.transport(target)
  local open, transports = opener(target.inventory), target.runtime.transport_options
  local given = layers.merge(layers.under(all_layers(target), "transport", open), open, 0)
  local name = sensitive.unwrap(given)
  name = name ~= "remote" and target.address and target.address.scheme or name or "ssh"
  if not transports[name] then
    local msg = (UNKNOWN .. " It is asked for by %s."):format(name, suggest.hint(name, transports), target)
    error(target.inventory.sources:error(nil, nil, msg, "bolt/unknown-transport"))
  end
  return name
end

---@async
---@param target moonherd.Target
---@param only table<string, true>? The keys wanted; by default all.
---@return table settings Those of the target's transport.
function M.settings(target, only)
  local inventory, name = target.inventory, target.transport
  local open, address = opener(inventory), {}
  for _, part in ipairs(URI_PARTS) do
    address[part] = target.address and target.address[part]
  end
  local sections = tables.extend({ address }, layers.under(all_layers(target), name, open))
  local settings = {}
  for key in pairs(only or {}) do
    settings[key] = layers.merge(layers.under(sections, key, open), open, math.huge)
  end
  settings = only and settings or layers.merge(sections, open, math.huge)

  -- What plugins gave has not been checked yet. Any transport is told the parts of its URI.
  local options = target.runtime.transport_options[name]
  for key in pairs(address) do
    settings[key] = nil
  end
  settings = shape.check(inventory.sources, options, { settings }, 1, ("%s: %s"):format(target, name))
  return shape.fill_defaults(options, tables.merge(settings, address))
end

return M

---A host to work on. What it says about itself is worked out when first read, which may wait for a plugin.
local config = require("moonherd.inventory.config")
local data = require("moonherd.project.data")
local fiber = require("moonherd.fiber")
local groups = require("moonherd.inventory.group")
local incomplete = require("moonherd.inventory.incomplete")
local json = require("moonherd.core.json")
local layers = require("moonherd.inventory.layers")
local redact = require("moonherd.secrets.redact")
local sensitive = require("moonherd.secrets.sensitive")
local tables = require("moonherd.base.tables")

local M = {}

---One host. There is one Target per name, so a change to it is seen everywhere.
---@class moonherd.Target
---@field name string Its name, or else its URI. It never holds a password.
---@field safe_name string The same, as Bolt calls it.
---@field uri string? Without the password.
---@field target_alias string[]
---@field host string?
---@field port integer?
---@field user string?
---@field password moonherd.Sensitive?
---@field protocol string The scheme of a remote target's URI, else the transport.
---@field transport string
---@field transport_config table The transport's settings, with the URI's parts and the defaults.
---@field config table What the inventory and the plan say, for every transport.
---@field vars table<string, any>
---@field facts table<string, any>
---@field features string[]
---@field plugin_hooks table
---@field groups string[] Strongest first, ending with "all".
---@field runtime moonherd.Runtime
---@field inventory moonherd.Inventory
---@field address moonherd.Uri?
---@field source string? The first file that lists it.
---@field origins moonherd.Origins? The sources that list it, if there are several.
---@field cuts moonherd.Cut[]? The lists from which a limit has left it out.
---@field unguarded table<"vars"|"facts", table>? With `cuts`, where those two are kept.
---@field is_named_by_host boolean? Its name is its address unless more is said, as in Ansible.
---@field definitions moonherd.Layer[] Strongest first.
---@field connecting moonherd.Layer.Connecting[] Strongest first.
---@field changes moonherd.Layer? What plans have set.
---@field memberships moonherd.TargetGroup[] The groups that list it themselves.
---@field last_transport_config table?
---@field detached boolean?
---@field guard (async fun(scope: moonherd.Scope))? Raises if no step may start on it, and cancels one that must stop.
---@field lineage moonherd.Lineage
local methods = {}
M.methods = methods

local LOCALHOST = { config = { transport = "local" } }

---What is said of the target itself, strongest first.
---@param target moonherd.Target
---@return moonherd.Layer[]
local function own_layers(target)
  local found, vars_files = { target.changes }, target.inventory.vars_files
  if vars_files and not target.detached then
    tables.extend(found, vars_files:of_host(target.name))
  end
  tables.extend(found, target.definitions)
  found[#found + 1] = target.name == "localhost" and LOCALHOST or nil
  return found
end
M.own_layers = own_layers

---The keys of a layer that say how a host is reached.
local CONNECTION_KEYS = tables.set({ "config", "connecting" })

---One source must never redirect the hosts of another.
---@param layer moonherd.Layer
---@param target moonherd.Target
---@return boolean
local function may_connect(layer, target)
  if not (layer.origins and target.origins) then
    return true
  end
  for origin in pairs(layer.origins) do
    if target.origins[origin] then
      return true
    end
  end
  return false
end

---What the target's layers have under `key`, strongest first and unresolved.
---@param key string
---@return any[]
function methods:layers(key)
  local inherited = groups.layers(self.lineage, key, self.inventory.vars_files)
  local found = {}
  for _, layer in ipairs(tables.extend(own_layers(self), inherited)) do
    if not CONNECTION_KEYS[key] or may_connect(layer, self) then
      found[#found + 1] = layer[key]
    end
  end
  return found
end

---How many levels of each kind of data merge.
local DEPTHS = { vars = 1, facts = math.huge, plugin_hooks = 1 }

---@async
---@param target moonherd.Target
---@param key string
---@return table[] maps Strongest first.
local function maps_of(target, key)
  local inventory, maps = target.inventory, {}
  for _, layer in ipairs(target:layers(key)) do
    layer = layers.open(target, layer)
    if data.is_map(layer) then
      maps[#maps + 1] = layer
    elseif not data.is_absent(layer) then
      local msg = "%s: a plugin gave %s as %s, where a map is due."
      inventory.sources:fail(nil, nil, msg, target, data.kind(layer), key)
    end
  end
  return maps
end

---@param key string
---@return async fun(target: moonherd.Target): table
local function merged(key)
  ---@async
  return function(target)
    return layers.merge(maps_of(target, key), target.inventory.open, DEPTHS[key]) or {}
  end
end

---A variable that cannot be resolved raises when it is read, and leaves the others usable.
---@async
---@param target moonherd.Target
---@return table
local function vars_of(target)
  local maps, failures = maps_of(target, "vars"), {}
  local vars = layers.merge(maps, target.inventory.open, DEPTHS.vars) or {}
  for name, value in pairs(vars) do
    if data.is_deferred(value) then
      local ok, resolved = fiber.try(value.resolve, target)
      if ok then
        vars[name] = resolved
      else
        vars[name] = nil
        failures[name] = resolved
      end
    end
  end
  redact.remember(vars)
  return incomplete.new(vars, failures)
end

---Gives `target[key][name]` without merging the rest, which would give each host of a fleet its own
---copy of its groups' data, and ask plugins for all of it.
---@async
---@param target moonherd.Target
---@param key "vars"|"facts"
---@param name string
---@param evaluation moonherd.Evaluation? That of the template which asks.
---@return any
function M.peek(target, key, name, evaluation)
  local known = rawget(target, key)
  if known then
    return known[name]
  end
  local refusal = target.cuts and target.inventory.cuts:note_peer_read(target, key, name)[name]
  if refusal then
    error(refusal)
  end
  local open = target.inventory.open
  local value = layers.merge(layers.under(maps_of(target, key), name, open), open, DEPTHS[key] - 1)
  if data.is_deferred(value) then
    value = value.resolve(target, evaluation)
  end
  if key == "vars" then
    redact.remember({ [name] = value })
  end
  return value
end

---@param key string
---@return async fun(target: moonherd.Target): any
local function setting(key)
  local function only(name)
    if name ~= key then
      return false
    end
  end
  ---@async
  return function(target)
    return (rawget(target, "transport_config") or config.settings(target, only))[key]
  end
end

---@type table<string, async fun(target: moonherd.Target): any>
local DERIVED = {
  vars = vars_of,
  facts = merged("facts"),
  plugin_hooks = merged("plugin_hooks"),
  config = config.resolved,
  transport = config.transport,
  host = setting("host"),
  port = setting("port"),
  user = setting("user"),
  password = setting("password"),
}

---@async
function DERIVED.uri(target)
  return config.ansible_host(target)
    or target.address and target.address.text
    or target.is_named_by_host and target.name
end

function DERIVED.protocol(target)
  return target.address and target.address.scheme or target.transport
end

function DERIVED.lineage(target)
  local inventory, memberships = target.inventory, target.memberships
  local is_ad_hoc = not memberships[1] and not target.detached
  return groups.lineage(inventory.lineages, is_ad_hoc and { inventory.all } or memberships)
end

function DERIVED.connecting(target)
  return target:layers("connecting")
end

function DERIVED.groups(target)
  return tables.pluck(target.lineage, "name")
end

---@async
function DERIVED.features(target)
  local features, seen = json.array(), {}
  for _, layer in ipairs(target:layers("features")) do
    local list = layers.merge({ layer }, target.inventory.open, 0)
    for _, feature in ipairs(tables.is_plain(list) and list or { list }) do
      feature = sensitive.unwrap(feature)
      if not seen[feature] and not data.is_absent(feature) then
        seen[feature], features[#features + 1] = true, feature
      end
    end
  end
  return features
end

---The table stays the same while its content does, since a new one means a new connection.
---@async
function DERIVED.transport_config(target)
  config.expect_usable(target)
  local settings, before = config.settings(target), rawget(target, "last_transport_config")
  target.last_transport_config = data.equal(settings, before) and before or settings
  return target.last_transport_config
end

local Target = { __name = "moonherd.Target" }

---@async
function Target:__index(key)
  local derive = DERIVED[key]
  if not derive then
    return key == "target_alias" and json.array() or methods[key]
  end
  local unguarded = (key == "vars" or key == "facts") and rawget(self, "unguarded")
  if unguarded then
    unguarded[key] = unguarded[key] or derive(self)
    return self.inventory.cuts:guard(self, key, unguarded[key])
  end
  local value = derive(self)
  self[key] = value
  return value
end

function Target:__tostring()
  return self.name
end

Target.__data = Target.__tostring

function Target.__concat(left, right)
  return (M.is(left) and left.name or left) .. (M.is(right) and right.name or right)
end

---@param value any
---@return boolean
function M.is(value)
  return getmetatable(value) == Target
end

---@param inventory moonherd.Inventory
---@param name string
---@return moonherd.Target
function M.new(inventory, name)
  return setmetatable({
    name = name,
    safe_name = name,
    inventory = inventory,
    runtime = inventory.runtime,
    definitions = {},
    memberships = {},
  }, Target)
end

---@param inventory moonherd.Inventory
---@param name string
---@param definition moonherd.Layer With its `config` checked.
---@return moonherd.Target
function M.detached(inventory, name, definition)
  local target = M.new(inventory, name)
  target.definitions[1], target.address, target.detached = definition, definition.uri, true
  return target
end

---Notes that a file of the inventory lists the target.
---@param target moonherd.Target
---@param part moonherd.InventoryPart
function M.list_in(target, part)
  target.source = target.source or part.path
  if target.origins and target.origins ~= part.origins then
    target.origins = tables.merge(target.origins, part.origins)
  else
    target.origins = part.origins
  end
end

---Notes that a limit has left the target out of a list. From now on each read of its vars or facts
---passes `Cuts:guard`, as it may lack what the rest of that list is given.
---@param target moonherd.Target
---@param cut moonherd.Cut
function M.exclude(target, cut)
  if not target.cuts then
    target.cuts = {}
    target.unguarded = { vars = rawget(target, "vars"), facts = rawget(target, "facts") }
    target.vars = nil
    target.facts = nil
  end
  table.insert(target.cuts, cut)
end

---Drops one field that was worked out, after a change to it.
---@param target moonherd.Target
---@param key string
function M.forget(target, key)
  local unguarded = rawget(target, "unguarded")
  if unguarded then
    unguarded[key] = nil
  end
  target[key] = nil
end

---Drops all that was worked out, after a change to the target or to its groups.
---@param target moonherd.Target
function M.refresh(target)
  for key in pairs(DERIVED) do
    M.forget(target, key)
  end
end

return M

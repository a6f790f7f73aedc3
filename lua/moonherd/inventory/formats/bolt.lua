---Reads Bolt's inventory format, version 2.
local config = require("moonherd.inventory.config")
local data = require("moonherd.project.data")
local groups = require("moonherd.inventory.group")
local json = require("moonherd.core.json")
local pattern = require("moonherd.inventory.selection.pattern")
local shape = require("moonherd.project.shape")
local suggest = require("moonherd.base.suggest")
local tables = require("moonherd.base.tables")
local targets = require("moonherd.inventory.target")
local uri = require("moonherd.inventory.uri")

local M = {}

local DATA_KEYS = tables.set({ "config", "vars", "facts", "features", "plugin_hooks" })
local TARGET_KEYS = tables.merge(DATA_KEYS, tables.set({ "name", "uri", "alias" }))
local GROUP_KEYS = tables.merge(DATA_KEYS, tables.set({ "name", "targets", "groups" }))
M.TOP_KEYS = tables.merge(GROUP_KEYS, { version = true })
local MAPS = { "vars", "facts", "plugin_hooks" }
local FEATURES = { items = { scalar = "text" } }

---A misspelled key would leave hosts or their settings out, so it is an error. Other keys get a warning.
---@param sources moonherd.Sources
---@param entry table
---@param allowed table<string, true>
local function check_keys(sources, entry, allowed)
  for key in pairs(entry) do
    if key == "nodes" then
      sources:fail(entry, key, "'nodes' is from version 1 of the format; write 'targets'.")
    elseif not allowed[key] then
      local hint = suggest.hint(key, allowed)
      local report = hint == "" and sources.warn or sources.fail
      report(sources, entry, key, "Unknown key '%s'.%s", key, hint)
    end
  end
end

---@param inventory moonherd.Inventory
---@param entry table
---@return moonherd.Layer
local function read_layer(inventory, entry)
  local sources = inventory.sources
  local layer = {}
  for _, key in ipairs(MAPS) do
    local value = entry[key]
    if value ~= nil and not data.is_map(value) then
      sources:fail(entry, key, "%s must be a map, not %s.", key, data.kind(value))
    end
    layer[key] = value
  end
  if entry.config ~= nil then
    layer.config = config.check(inventory, entry, "config")
  end
  if entry.features ~= nil then
    layer.features = shape.check(sources, FEATURES, entry, "features", "features")
  end
  return layer
end

---@async
---@param inventory moonherd.Inventory
---@param container table
---@param key any
---@param what string
---@return string? text nil if the key is missing.
local function read_text(inventory, container, key, what)
  local value = container[key]
  local sources = inventory.sources
  if value == nil or type(value) == "string" then
    return value
  end
  local opened = inventory.open(value)
  return opened ~= value and sources:text({ opened }, 1)
    or sources:text(container, key)
    or sources:fail(container, key, "%s must be text, not %s.", what, data.kind(opened))
end

---@param inventory moonherd.Inventory
---@param container table
---@param key any
---@param name string
---@param owner moonherd.Target? The target that may have this name already.
local function check_name(inventory, container, key, name, owner)
  local sources = inventory.sources
  if name:find("[^!-~\128-\255]") or name:find(",", 1, true) or not name:find("^[^!&]") then
    local msg = "The name '%s' must not be empty, hold a space or a comma, or start with ! or &."
    sources:fail(container, key, msg, name)
  end
  local alias = inventory.aliases[name]
  local target = inventory.targets[name]
  local taken
  if inventory.groups[name] then
    taken = "a group"
  elseif alias and alias ~= owner then
    taken = "an alias of " .. alias.name
  elseif target and target ~= owner then
    taken = "a target"
  end
  if taken then
    sources:fail(container, key, "The name '%s' is already that of %s.", name, taken)
  end
end

---Calls `visit` for each item of a list, with those that plugins give spliced in.
---@async
---@param inventory moonherd.Inventory
---@param container table
---@param key any
---@param visit async fun(list: table, index: integer)
local function each_item(inventory, container, key, visit)
  local value = container[key]
  local list = inventory.open(value)
  if data.is_absent(list) then
    return
  elseif not data.is_list(list) and list ~= value then
    return visit({ list }, 1)
  elseif not data.is_list(list) then
    inventory.sources:fail(container, key, "%s must be a list, not %s.", key, data.kind(list))
  end
  for i = 1, #list do
    if data.is_reference(list[i]) or tables.is_plain(list[i]) and json.is_array(list[i]) then
      each_item(inventory, list, i, visit)
    else
      visit(list, i)
    end
  end
end

---@param inventory moonherd.Inventory
---@param container table
---@param key any
---@param text string
---@param why string?
---@return any never
local function refuse_target(inventory, container, key, text, why)
  local safe = uri.without_password(text)
  return inventory.sources:fail(container, key, "Invalid target '%s': %s.", safe, why)
end

---@param inventory moonherd.Inventory
---@param container table
---@param key any
---@param text string
---@return moonherd.Uri
local function read_uri(inventory, container, key, text)
  local address, why = uri.parse(text)
  return address or refuse_target(inventory, container, key, text, why)
end

---@async
---@param inventory moonherd.Inventory
---@param entry table
---@param target moonherd.Target
local function read_aliases(inventory, entry, target)
  ---@async
  local function add(container, key)
    local alias = read_text(inventory, container, key, "An alias") --[[@as string]]
    check_name(inventory, container, key, alias, target)
    if alias ~= target.name and not inventory.aliases[alias] then
      inventory.aliases[alias] = target
      target.target_alias = tables.extend(target.target_alias, { alias })
    end
  end
  if tables.is_plain(entry.alias) then
    each_item(inventory, entry, "alias", add)
  elseif entry.alias ~= nil then
    add(entry, "alias")
  end
end

---@async
---@param inventory moonherd.Inventory
---@param entry table
---@return string name
---@return moonherd.Layer definition
function M.read_definition(inventory, entry)
  check_keys(inventory.sources, entry, TARGET_KEYS)
  local layer = read_layer(inventory, entry)
  local text = read_text(inventory, entry, "uri", "uri")
  layer.uri = text and read_uri(inventory, entry, "uri", text)
  local name = read_text(inventory, entry, "name", "name") or text
  if not name then
    inventory.sources:fail(entry, nil, "A target needs a name or a uri.")
  end
  return uri.without_password(name --[[@as string]]), layer
end

---Checks a target's map, and gives what it says.
---@async
---@param inventory moonherd.Inventory
---@param entry table
---@return moonherd.Target target The one of that name, which is made if need be.
---@return moonherd.Layer definition
function M.read_target(inventory, entry)
  local name, layer = M.read_definition(inventory, entry)
  local target = inventory.targets[name]
  check_name(inventory, entry, entry.name and "name" or "uri", name, target)
  target = target or inventory:add_target(name)
  read_aliases(inventory, entry, target)
  return target, layer
end

---@class moonherd.BoltReader
---@field part moonherd.InventoryPart
---@field ranked moonherd.TargetGroup[] Strongest first.
---@field groups table<moonherd.TargetGroup, true> Those of this file. Another file may have them too.
---@field defined table<moonherd.Target, { count: integer, group: moonherd.TargetGroup }> How often this file has defined each, and where last.
---@field mentions { group: moonherd.TargetGroup, list: table, index: integer }[] Targets written as text.

---Children are read first, so that ranks and definitions come strongest first.
---@async
---@param inventory moonherd.Inventory
---@param reader moonherd.BoltReader
---@param group moonherd.TargetGroup
---@param entry table
local function read_group(inventory, reader, group, entry)
  local sources = inventory.sources
  ---@async
  each_item(inventory, entry, "groups", function(list, index)
    local item = list[index]
    if not data.is_map(item) then
      sources:fail(list, index, "A group must be a map with a name, not %s.", data.kind(item))
    end
    check_keys(sources, item, GROUP_KEYS)
    local name = read_text(inventory, item, "name", "name")
      or sources:fail(item, nil, "A group needs a name.")
    local child = inventory.groups[name]
    if not child or reader.groups[child] then
      check_name(inventory, item, "name", name)
      child = inventory:add_group(name)
    end
    reader.groups[child] = true
    groups.link(group, child)
    read_group(inventory, reader, child, item)
  end)
  table.insert(reader.ranked, group)
  local layer = read_layer(inventory, entry)
  layer.origins = reader.part.origins
  table.insert(group.layers, 1, layer)

  ---@async
  each_item(inventory, entry, "targets", function(list, index)
    if not data.is_map(list[index]) then
      table.insert(reader.mentions, { group = group, list = list, index = index })
      return
    end
    local target, definition = M.read_target(inventory, list[index])
    local defined = reader.defined[target] or { count = 0 }
    if defined.group == group then
      local msg = "Ignoring a second definition of %s in group %s."
      return sources:warn(list[index], nil, msg, target, group.name)
    end
    defined.count = defined.count + 1
    defined.group = group
    reader.defined[target] = defined
    target.address = definition.uri or target.address
    targets.list_in(target, reader.part)
    table.insert(target.definitions, defined.count, definition) -- Before those of earlier files.
    groups.add(group, target)
  end)
end

---@async
---@param inventory moonherd.Inventory
---@param list table
---@param index integer
---@param group moonherd.TargetGroup Gets the target, or all those of a range.
---@param part moonherd.InventoryPart
local function read_mention(inventory, list, index, group, part)
  local written = read_text(inventory, list, index, "A target") --[[@as string]]
  local texts, why = pattern.expand(written)
  if inventory.targets[written] or inventory.aliases[written] then
    texts = { written }
  elseif not texts then
    return refuse_target(inventory, list, index, written, why)
  end
  for _, text in ipairs(texts) do
    local name = uri.without_password(text)
    local target = inventory.targets[name] or inventory.aliases[name]
    if not target then
      check_name(inventory, list, index, name)
      target = inventory:add_target(name)
      target.address = read_uri(inventory, list, index, text)
    end
    targets.list_in(target, part)
    groups.add(group, target)
  end
end

---@async
---@param inventory moonherd.Inventory
---@param part moonherd.InventoryPart
---@return moonherd.TargetGroup[] ranked Its groups, strongest first.
function M.load(inventory, part)
  local document = part.content
  local sources = inventory.sources
  check_keys(sources, document, M.TOP_KEYS)
  if document.version ~= nil and document.version ~= 2 then
    sources:fail(document, "version", "Only version 2 of the inventory format is supported.")
  end
  local reader = {
    part = part,
    ranked = {},
    groups = { [inventory.all] = true },
    defined = {},
    mentions = {},
  }
  read_group(inventory, reader, inventory.all, document)
  for _, mention in ipairs(reader.mentions) do
    read_mention(inventory, mention.list, mention.index, mention.group, part)
  end
  return reader.ranked
end

return M

---What a plan may change about targets. Changes last for the run and are never saved.
local config = require("moonherd.inventory.config")
local data = require("moonherd.project.data")
local errors = require("moonherd.base.errors")
local groups = require("moonherd.inventory.group")
local tables = require("moonherd.base.tables")
local targets = require("moonherd.inventory.target")

local M = {}

---@param target moonherd.Target
---@param key string
---@param value table
local function change(target, key, value)
  target.changes = target.changes or {}
  target.changes[key] = value
  targets.forget(target, key)
end

---@param target moonherd.Target
---@param key string
---@return table
local function changed(target, key)
  return target.changes and target.changes[key] or {}
end

---A plan often passes on what a host reported, so only `config` may hold references.
---@param entry table
---@return table
function M.entry_of_plan(entry)
  return tables.merge(data.literal(entry), { config = entry.config })
end

---Makes a target, or replaces all that was said of the one with that name. It stays in its groups.
---@async
---@param inventory moonherd.Inventory
---@param entry table As in an inventory's `targets`.
---@return moonherd.Target
function M.define(inventory, entry)
  local target, definition =
    require("moonherd.inventory.formats.bolt").read_target(inventory:load(), M.entry_of_plan(entry))
  target.definitions = { definition }
  target.changes = nil
  target.address = definition.uri
  if not target.memberships[1] then
    groups.add(inventory.all, target)
    inventory.limits.new_targets[target] = true
  end
  inventory.limits:refresh()
  targets.refresh(target)
  return target
end

---@async
---@param group moonherd.TargetGroup
---@param target moonherd.Target
function M.join(group, target)
  target.inventory.limits:before_regrouping(target)
  groups.add(group, target)
  target.inventory.limits:refresh()
  targets.refresh(target)
end

---Takes the target out of the group and its descendants. It stays in `all`.
---@async
---@param group moonherd.TargetGroup
---@param target moonherd.Target
function M.leave(group, target)
  local inventory = target.inventory
  if group == inventory.all then
    errors.raise(
      "bolt.inventory/validation-error",
      "A target cannot be removed from the group all."
    )
  end
  inventory.limits:before_regrouping(target)
  for _, membership in ipairs(tables.merge(target.memberships)) do
    if tables.set(groups.lineage(inventory.lineages, { membership }))[group] then
      groups.remove(membership, target)
      M.join(target.memberships[1] or inventory.all, target)
    end
  end
end

---@param target moonherd.Target
---@param key string
---@param value any
function M.set_var(target, key, value)
  local vars = changed(target, "vars")
  data.put_literal(vars, key, value)
  change(target, "vars", vars)
  target.inventory.cuts:note_assigned(target, "vars", key)
end

---@param target moonherd.Target
---@param facts table
function M.add_facts(target, facts)
  local known = changed(target, "facts")
  for key, value in pairs(facts) do
    data.put_literal(known, key, data.merge(known[key], data.literal(value)))
    target.inventory.cuts:note_assigned(target, "facts", key)
  end
  change(target, "facts", known)
end

---A feature that a group gives cannot be taken away.
---@async
---@param target moonherd.Target
---@param name string
---@param present boolean
function M.set_feature(target, name, present)
  ---@async
  local function without_it(features)
    return tables.filter(target.inventory.open(features) or {}, function(feature)
      return feature ~= name
    end)
  end
  local features = without_it(changed(target, "features"))
  features[#features + 1] = present and name or nil
  for _, definition in ipairs(present and {} or target.definitions) do
    definition.features = without_it(definition.features)
  end
  change(target, "features", features)
end

---@param target moonherd.Target
---@param path string[] With none, the value replaces all of the target's own config.
---@param value any
function M.set_config(target, path, value)
  for i = #path, 1, -1 do
    value = { [path[i]] = value }
  end
  local checked = config.check(target.inventory, { value }, 1)
  for _, definition in ipairs(path[1] and {} or target.definitions) do
    definition.config = nil
  end
  local before = changed(target, "config")
  change(target, "config", data.merge(before, checked, #path))
  targets.refresh(target)
end

return M

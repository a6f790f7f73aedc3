---Groups of targets. In Bolt's format they form a tree; in Ansible's one may have several parents.
local tables = require("moonherd.base.tables")

local M = {}

---What a group, or one definition of a target, says. Each part may be a plugin reference.
---@class moonherd.Layer
---@field config table?
---@field vars table?
---@field facts table?
---@field features table?
---@field plugin_hooks table?
---@field uri moonherd.Uri? Only of a target.

---@class moonherd.TargetGroup
---@field name string
---@field layer moonherd.Layer
---@field rank integer The data of a lower rank wins.
---@field members moonherd.Target[] Its own, without those of its children.
---@field children moonherd.TargetGroup[]
---@field parents moonherd.TargetGroup[]

---@param name string
---@return moonherd.TargetGroup
function M.new(name)
  return { name = name, layer = {}, rank = 0, members = {}, children = {}, parents = {} }
end

---@param parent moonherd.TargetGroup
---@param child moonherd.TargetGroup
function M.link(parent, child)
  table.insert(parent.children, child)
  table.insert(child.parents, parent)
end

---@param group moonherd.TargetGroup
---@param target moonherd.Target
function M.add(group, target)
  local memberships = target.memberships
  for i = #memberships, 1, -1 do
    if memberships[i] == group then
      return
    end
  end
  memberships[#memberships + 1] = group
  group.members[#group.members + 1] = target
end

---@generic T
---@param list T[]
---@param item T
local function remove_item(list, item)
  for i = #list, 1, -1 do
    if list[i] == item then
      table.remove(list, i)
      return
    end
  end
end

---@param group moonherd.TargetGroup
---@param target moonherd.Target
function M.remove(group, target)
  remove_item(group.members, target)
  remove_item(target.memberships, group)
end

---Appends the group's targets, and then its children's.
---@param group moonherd.TargetGroup
---@param list moonherd.Target[]
---@param seen table Has the groups and targets to leave out, and gets those that are taken.
---@return moonherd.Target[] list
function M.collect(group, list, seen)
  if seen[group] then
    return list
  end
  seen[group] = true
  local members, count = group.members, #list
  for i = 1, #members do
    local target = members[i]
    if not seen[target] then
      count = count + 1
      seen[target], list[count] = true, target
    end
  end
  for _, child in ipairs(group.children) do
    M.collect(child, list, seen)
  end
  return list
end

---@param left moonherd.TargetGroup
---@param right moonherd.TargetGroup
---@return boolean
local function is_stronger(left, right)
  return left.rank < right.rank
end

---Groups with all their ancestors, strongest first. Targets in the same groups share one.
---@class moonherd.Lineage
---@field [integer] moonherd.TargetGroup
---@field layers table<string, any[]> By key, what the groups have under it.
---@field longer table<moonherd.TargetGroup, moonherd.Lineage> By one more group.

---@return moonherd.Lineage lineage That of no group.
function M.no_lineage()
  return { layers = {}, longer = {} }
end

---@param lineage moonherd.Lineage
---@param group moonherd.TargetGroup
---@return moonherd.Lineage
local function lengthen(lineage, group)
  local longer, seen = tables.extend(M.no_lineage(), lineage), tables.set(lineage)
  local function visit(ancestor)
    if not seen[ancestor] then
      seen[ancestor], longer[#longer + 1] = true, ancestor
      for _, parent in ipairs(ancestor.parents) do
        visit(parent)
      end
    end
  end
  visit(group)
  table.sort(longer, is_stronger)
  return longer
end

---Plans change who is in a group, but not its parents or its data, so lineages stay true.
---@param root moonherd.Lineage The inventory's, of no group.
---@param groups moonherd.TargetGroup[]
---@return moonherd.Lineage
function M.lineage(root, groups)
  local lineage = root
  for _, group in ipairs(groups) do
    lineage.longer[group] = lineage.longer[group] or lengthen(lineage, group)
    lineage = lineage.longer[group]
  end
  return lineage
end

---@param lineage moonherd.Lineage
---@param key string
---@return any[] values What its groups have under `key`. The list is shared.
function M.layers(lineage, key)
  local found = lineage.layers[key]
  if not found then
    found = {}
    for _, group in ipairs(lineage) do
      found[#found + 1] = group.layer[key]
    end
    lineage.layers[key] = found
  end
  return found
end

return M

---Groups of targets. In Bolt's format they form a tree; in Ansible's one may have several parents.
local tables = require("moonherd.base.tables")

local M = {}

---Ansible's variables as written, if any of them says how to connect. Deferred if they are encrypted.
---@alias moonherd.ConnectionVars table<string, any>|moonherd.DeferredValue

---Sources of an inventory, by the path that `-i` gave.
---@alias moonherd.Origins table<string, true>

---What a group, or one definition of a target, says. Each part may be a plugin reference.
---@class moonherd.Layer
---@field config table?
---@field vars table?
---@field facts table?
---@field features table?
---@field plugin_hooks table?
---@field origins moonherd.Origins? Its connection settings hold only for hosts that these list.
---@field uri moonherd.Uri? Only of a target.
---@field connection_vars moonherd.ConnectionVars?

---@class moonherd.TargetGroup
---@field name string
---@field layers moonherd.Layer[] Strongest first.
---@field rank integer The data of a lower rank wins.
---@field ansible_rank integer The same by Ansible's rule, which `group_vars` follow in any format.
---@field priority number Its `ansible_group_priority`.
---@field package members moonherd.Target[]
---@field package removed table<moonherd.Target, true>? Still in `members`, to be dropped in one pass.
---@field children moonherd.TargetGroup[]
---@field parents moonherd.TargetGroup[]

---@param name string
---@return moonherd.TargetGroup
function M.new(name)
  return {
    name = name,
    layers = {},
    rank = 0,
    ansible_rank = 0,
    priority = 1,
    members = {},
    children = {},
    parents = {},
  }
end

---@param parent moonherd.TargetGroup
---@param child moonherd.TargetGroup
function M.link(parent, child)
  for _, known in ipairs(child.parents) do
    if known == parent then
      return
    end
  end
  table.insert(parent.children, child)
  table.insert(child.parents, parent)
end

---@param group moonherd.TargetGroup
---@return moonherd.Target[] members Its own, without those of its children.
function M.members(group)
  local removed = group.removed
  if removed then
    group.removed = nil
    group.members = tables.filter(group.members, function(target)
      return not removed[target]
    end)
  end
  return group.members
end

---@param group moonherd.TargetGroup
---@param target moonherd.Target
function M.add(group, target)
  local memberships = target.memberships
  local members = M.members(group)
  for i = 1, math.min(#memberships, #members) do -- If it is in, the shorter list says so too.
    if memberships[i] == group or members[i] == target then
      return
    end
  end
  memberships[#memberships + 1] = group
  members[#members + 1] = target
end

---@param group moonherd.TargetGroup
---@param target moonherd.Target One of its own.
function M.remove(group, target)
  group.removed = group.removed or {}
  group.removed[target] = true
  target.memberships = tables.filter(target.memberships, function(membership)
    return membership ~= group
  end)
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
  local members = M.members(group)
  local count = #list
  for i = 1, #members do
    local target = members[i]
    if not seen[target] then
      count = count + 1
      seen[target] = true
      list[count] = target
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
---@field layers table<string, moonherd.Layer[]> By key, the groups' layers that have it.

---The lineages that are known, as a tree: each step down adds one group.
---@class moonherd.Lineages
---@field [moonherd.TargetGroup] moonherd.Lineages
---@field lineage moonherd.Lineage? That of the groups on the way here.

---@param groups moonherd.TargetGroup[]
---@return moonherd.Lineage
local function ancestry(groups)
  local lineage = { layers = {} }
  local seen = {}
  local function visit(group)
    if not seen[group] then
      seen[group] = true
      lineage[#lineage + 1] = group
      for _, parent in ipairs(group.parents) do
        visit(parent)
      end
    end
  end
  for _, group in ipairs(groups) do
    visit(group)
  end
  table.sort(lineage, is_stronger)
  return lineage
end

---Plans change who is in a group, but not its parents or its data, so lineages stay true.
---@param known moonherd.Lineages The inventory's.
---@param groups moonherd.TargetGroup[]
---@return moonherd.Lineage
function M.lineage(known, groups)
  for i = 1, #groups do
    local group = groups[i]
    known[group] = known[group] or {}
    known = known[group]
  end
  known.lineage = known.lineage or ancestry(groups)
  return known.lineage
end

---@param lineage moonherd.Lineage
---@param key string
---@param vars_files moonherd.VarsFiles?
---@return moonherd.Layer[] layers Those of its groups that have `key`. The list is shared.
function M.layers(lineage, key, vars_files)
  local found = lineage.layers[key]
  if not found then
    -- Every `group_vars` beats all that the inventory itself says of groups.
    local layers = vars_files and vars_files:of_groups(lineage) or {}
    for _, group in ipairs(lineage) do
      tables.extend(layers, group.layers)
    end
    found = tables.filter(layers, function(layer)
      return layer[key] ~= nil
    end)
    lineage.layers[key] = found
  end
  return found
end

return M

---Decides which group's data wins over which.
local errors = require("moonherd.base.errors")
local tables = require("moonherd.base.tables")

local M = {}

---The groups of one file, strongest first.
---@class moonherd.GroupOrder
---@field [integer] moonherd.TargetGroup
---@field by_ansible boolean? They are in no order yet: Ansible ranks those of all its files together.

---@param inventory moonherd.Inventory
---@param group moonherd.TargetGroup
---@param depths table<moonherd.TargetGroup, integer|false> False while it is being worked out.
---@return integer depth That of its longest path from `all`.
local function depth_of(inventory, group, depths)
  if depths[group] == false then
    local msg = ("The group %s is among its own children."):format(group.name)
    error(errors.new("bolt.inventory/validation-error", msg, { file = inventory.source }))
  elseif not depths[group] then
    depths[group] = false
    local depth = 0
    for _, parent in ipairs(group.parents) do
      depth = math.max(depth, depth_of(inventory, parent, depths) + 1)
    end
    depths[group] = depth
  end
  return depths[group] --[[@as integer]]
end

---The deeper group wins, then that of higher priority, then the later name.
---@param inventory moonherd.Inventory
---@return moonherd.TargetGroup[] ranked
local function rank_as_ansible(inventory)
  local depths = {}
  local ranked = tables.merge(inventory.group_list)
  for _, group in ipairs(ranked) do
    depth_of(inventory, group, depths)
  end
  table.sort(ranked, function(left, right)
    if depths[left] ~= depths[right] then
      return depths[left] > depths[right]
    elseif left.priority ~= right.priority then
      return left.priority > right.priority
    end
    return left.name > right.name
  end)
  for rank, group in ipairs(ranked) do
    group.ansible_rank = rank
  end
  return ranked
end

---Each format keeps its own order. Between formats the later file wins, but never over a child.
---@param inventory moonherd.Inventory
---@param orders moonherd.GroupOrder[] The last file's first.
function M.rank(inventory, orders)
  local in_ansible = {}
  for _, order in ipairs(orders) do
    for _, group in ipairs(order.by_ansible and order or {}) do
      in_ansible[group] = true
    end
  end
  local ansible_order = tables.filter(rank_as_ansible(inventory), function(group)
    return in_ansible[group]
  end)

  local count = 0
  local is_placed = {}
  local function place(group)
    if not is_placed[group] then
      is_placed[group] = true
      for _, child in ipairs(group.children) do
        place(child)
      end
      count = count + 1
      group.rank = count
    end
  end
  for _, order in ipairs(orders) do
    for _, group in ipairs(order.by_ansible and ansible_order or order) do
      if group ~= inventory.all then
        place(group)
      end
    end
  end
  place(inventory.all)
end

return M

---Groups: resources whose changes stand or fall together. In a list, the members come first and the
---group last, so all but `converge/transaction.lua` can treat them as any other resources.
local declarations = require("moonherd.resource.declare.declaration")

local M = {}

---Raises unless each of them can be put back.
---@param group moonherd.Resource
---@param given any
---@return moonherd.Resource[] members
function M.check_members(group, given)
  local place = group.type.name .. ": resources"
  local members = require("moonherd.resource.action").list(given, place)
  for _, member in ipairs(members) do
    if not (declarations.is(member) and member.type.alters) then
      declarations.refuse(group, "%s cannot be put back, so it cannot be in the group", member)
    end
  end
  return members --[[@as moonherd.Resource[] ]]
end

---@param list any[] Resources, or Items.
---@return any[] expanded With each group's members before it.
---@return table<integer, true> is_member By index in that.
function M.expand(list)
  local expanded = {}
  local is_member = {}
  for _, resource in ipairs(list) do
    for _, member in ipairs(resource.members or {}) do
      table.insert(expanded, member)
      is_member[#expanded] = true
    end
    table.insert(expanded, resource)
  end
  return expanded, is_member
end

return M

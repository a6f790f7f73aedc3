---Finds the earlier resources that a change may have undone in a way that only the target can tell,
---as when a mount hides a file, or a package brings back one that was removed.
local tables = require("moonherd.base.tables")

local M = {}

---@param reconciler moonherd.Reconciler
---@return any[] keys Each part of a key that is a list.
local function keys_of(reconciler)
  local key = reconciler.want[reconciler.type.key]
  return type(key) == "table" and key or { key }
end

---@param list moonherd.Reconciler[]
---@param earlier moonherd.Reconciler
---@return boolean # Whether it is a removal that a creation follows, which therefore need not hold.
local function is_made_again(list, earlier)
  local removed = tables.set(keys_of(earlier))
  for index = earlier.index + 1, earlier.want.absent and #list or 0 do
    local later = list[index]
    for _, key in
      ipairs(later.type == earlier.type and not later.want.absent and keys_of(later) or {})
    do
      if removed[key] then
        return true
      end
    end
  end
  return false
end

---@param list moonherd.Reconciler[]
---@param changed moonherd.Reconciler
---@return moonherd.Decision[] decisions Of those that must be probed again.
function M.at_risk(list, changed)
  local may_undo = changed.type.may_undo
  local decisions = {}
  for index = 1, may_undo and changed.index - 1 or 0 do
    local earlier = list[index]
    local summary = { type = earlier.type.name, path = earlier.path, absent = earlier.want.absent }
    if
      earlier.verifiable
      and may_undo(changed.want, summary)
      and not is_made_again(list, earlier)
    then
      table.insert(decisions, earlier.decision)
    end
  end
  return decisions
end

return M

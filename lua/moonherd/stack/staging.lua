---Cuts an update into stages, so that what is deleted to make room stays until all that its
---successor depends on is done. A failure before that leaves the old one in place.

---First its removals, and then its declarations. The last has only the deletes that could wait.
---@class moonherd.Stage
---@field removals moonherd.Removing[]
---@field declarations moonherd.Declaration[]

---@param order moonherd.Declaration[]
---@return moonherd.Stage[] stages
---@return table<moonherd.Declaration, integer> stage_of
local function cut(order)
  local stages, stage_of, busy = { { removals = {}, declarations = {} } }, {}, {}
  for _, declaration in ipairs(order) do
    local waits, changes, makes_room = false, false, false
    for name in pairs(declaration.after) do
      waits = waits or busy[name]
    end
    for _, node in ipairs(declaration.nodes) do
      changes = changes or node.op ~= "same" and node.op ~= "skip"
      makes_room = makes_room or node.deletes_first == true
    end
    if waits and makes_room then
      stages[#stages + 1], busy = { removals = {}, declarations = {} }, {}
    end
    stage_of[declaration], busy[declaration.name] = #stages, waits or changes
    table.insert(stages[#stages].declarations, declaration)
  end
  return stages, stage_of
end

---@param order moonherd.Declaration[] Each comes after those that it depends on.
---@param removals moonherd.Removing[] Each comes after those that it needs.
---@return moonherd.Stage[]
return function(order, removals)
  local stages, stage_of = cut(order)
  for i = #removals, 1, -1 do
    local task, successor = removals[i], removals[i].successor
    if successor and (successor.deletes_first or task.stage) then
      task.stage = math.min(task.stage or #stages, stage_of[successor.declaration])
      successor.deletes_first = true
    end
    for _, needed in ipairs(task.stage and task.needs or {}) do
      needed.stage = math.min(needed.stage or #stages, task.stage)
    end
  end
  stages[#stages + 1] = { removals = {}, declarations = {} }
  for _, task in ipairs(removals) do
    table.insert(stages[task.stage or #stages].removals, task)
  end
  return stages
end

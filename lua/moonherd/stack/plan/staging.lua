---Orders the deletes, and cuts an update into stages, so that what is deleted to make room stays
---until all that its successor depends on is done. A failure before that leaves the old one in place.
local Ledger = require("moonherd.stack.plan.ledger")
local tables = require("moonherd.base.tables")
local values = require("moonherd.stack.declare.values")

---First its removals, and then its declarations. The last has only the deletes that could wait.
---@class moonherd.Stage
---@field removals moonherd.Removing[]
---@field declarations moonherd.Declaration[]

---An entry goes after those that depend on it, those on it if it is a host, and those in it if it
---is a directory. All of a name's entries are joined in one task, so the edges stay few.
---@param list moonherd.Removing[] The newest first.
---@return moonherd.StackTask[] tasks In an order in which they can run.
local function connect(list)
  local dependents, whole, holders = {}, {}, {}
  for _, task in ipairs(list) do
    local entry = task.entry
    dependents[entry.name] = dependents[entry.name] or { needs = {} }
    whole[entry.name] = whole[entry.name] or { needs = {}, joined = {} }
    task.needs = { dependents[entry.name] }
    table.insert(whole[entry.name].needs, task)
    if values.is_slot(entry) then
      holders[Ledger.key(entry.owner, entry.index)] = task
    elseif entry.identity then
      holders[Ledger.key(entry.host, entry.identity)] = task
    end
  end
  for _, task in ipairs(list) do
    local entry, all = task.entry, whole[task.entry.name]
    for name in pairs(entry.after) do
      if dependents[name] and not all.joined[name] then
        all.joined[name] = true
        table.insert(dependents[name].needs, all)
      end
    end
    for key in Ledger.above(entry.host, entry.properties) do
      table.insert((holders[key] or { needs = {} }).needs, task)
    end
    local slot = entry.owner and holders[Ledger.key(entry.owner, entry.index)]
    if slot and slot ~= task then
      table.insert(slot.needs, task)
    end
  end

  -- Entries from different updates can contradict each other; an edge that closes a cycle is cut.
  local order, visited = {}, {}
  ---@param task moonherd.StackTask
  local function visit(task)
    if visited[task] == nil then
      visited[task] = false
      task.needs = tables.filter(task.needs, visit)
      order[#order + 1], visited[task] = task, true
    end
    return visited[task]
  end
  tables.filter(list, visit)
  return order
end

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
      changes = changes or node:has_step()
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
---@param doomed moonherd.Removing[] The newest first.
---@return moonherd.Stage[]
return function(order, doomed)
  local removals = connect(doomed) --[=[@as moonherd.Removing[] ]=]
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

---Orders the deletions, and cuts an update into stages.
---
---Something that is deleted to make room for its successor stays until all that the successor
---depends on is done. So a failure before then leaves the old one in place.
local entries = require("moonherd.stack.state.entry")
local parents = require("moonherd.stack.plan.parents")
local tables = require("moonherd.base.tables")

---Its deletions run first, and then its declarations. The last stage has the deletions that can wait.
---@class moonherd.Stage
---@field deletions moonherd.Deletion[]
---@field declarations moonherd.Declaration[]

---An entry is deleted after those that depend on it, those on it if it is a host, and those in it
---if it is a directory. Each name has two joining tasks, which keeps the edges few.
---@async
---@param list moonherd.Deletion[]
local function add_needs(list)
  local before = {} -- By name: what all of its deletions wait for.
  local after = {} -- By name: what waits for all of its deletions.
  local by_key = {}
  for _, deletion in ipairs(list) do
    local entry = deletion.entry
    before[entry.name] = before[entry.name] or { needs = {} }
    after[entry.name] = after[entry.name] or { needs = {}, followers = {} }
    deletion.needs = { before[entry.name] }
    table.insert(after[entry.name].needs, deletion)
    local key = entries.is_pool_host(entry) and entries.pool_key(entry)
      or entries.identity_key(entry)
    if key then
      by_key[key] = deletion
    end
  end
  for _, deletion in ipairs(list) do
    local entry = deletion.entry
    local all = after[entry.name]
    for name in pairs(entry.after) do
      if before[name] and not all.followers[name] then
        all.followers[name] = true
        table.insert(before[name].needs, all)
      end
    end
    for _, key in
      ipairs(tables.extend(parents.keys(entry.host, entry), { entries.pool_key(entry) }))
    do
      local container = by_key[key]
      if container and container ~= deletion then
        table.insert(container.needs, deletion)
      end
    end
  end
end

---Entries from different updates can contradict each other, so an edge that closes a cycle is cut.
---@param list moonherd.Deletion[]
---@return moonherd.Deletion[] order With the joining tasks. Each comes after those that it needs.
local function sort(list)
  local order = {}
  local is_done = {} -- False while a task's needs are being visited.
  ---@param task moonherd.StackTask
  local function visit(task)
    if is_done[task] == nil then
      is_done[task] = false
      task.needs = tables.filter(task.needs, visit)
      is_done[task] = true
      table.insert(order, task)
    end
    return is_done[task]
  end
  tables.filter(list, visit)
  return order
end

---@return moonherd.Stage
local function new_stage()
  return { deletions = {}, declarations = {} }
end

---@param order moonherd.Declaration[]
---@return moonherd.Stage[] stages
---@return table<moonherd.Declaration, integer> stage_of
local function cut(order)
  local stages = { new_stage() }
  local stage_of = {}
  local busy = {} -- The names that change in the present stage, or wait for one that does.
  for _, declaration in ipairs(order) do
    local waits = false
    for name in pairs(declaration.after) do
      waits = waits or busy[name]
    end
    local changes = false
    local makes_room = false
    for _, node in ipairs(declaration.nodes) do
      changes = changes or node:has_step()
      makes_room = makes_room or node.deletes_first == true
    end
    if waits and makes_room then
      table.insert(stages, new_stage())
      busy = {}
    end
    stage_of[declaration] = #stages
    busy[declaration.name] = waits or changes
    table.insert(stages[#stages].declarations, declaration)
  end
  return stages, stage_of
end

---@async
---@param order moonherd.Declaration[] Each comes after those that it depends on.
---@param list moonherd.Deletion[] The newest first.
---@return moonherd.Stage[]
return function(order, list)
  add_needs(list)
  local deletions = sort(list)
  for _, deletion in ipairs(list) do
    if deletion.in_way_of then
      deletion.in_way_of.deletes_first = true
    end
  end
  local stages, stage_of = cut(order)
  for i = #deletions, 1, -1 do
    local deletion = deletions[i]
    local successor = deletion.successor or deletion.in_way_of
    if successor and (successor.deletes_first or deletion.stage) then
      deletion.stage = math.min(deletion.stage or #stages, stage_of[successor.declaration])
      successor.deletes_first = true
    end
    ---@param needed moonherd.Deletion
    for _, needed in ipairs(deletion.stage and deletion.needs or {}) do
      needed.stage = math.min(needed.stage or #stages, deletion.stage)
    end
  end
  table.insert(stages, new_stage())
  for _, deletion in ipairs(deletions) do
    table.insert(stages[deletion.stage or #stages].deletions, deletion)
  end
  return stages
end

---Divides a rolling update into passes over the hosts. A pass takes each batch through all of its
---steps. What depends on something on other hosts waits for a later pass.
local entries = require("moonherd.stack.state.entry")
local tables = require("moonherd.base.tables")

---@alias moonherd.StackPass (moonherd.Node|moonherd.Deletion)[]

---@param hosts table<string, any>
---@return string key Equal for equal sets.
local function key_of(hosts)
  return table.concat(tables.sorted_keys(hosts), "\n")
end

---@param declaration moonherd.Declaration
---@return moonherd.Node[]
local function due_nodes(declaration)
  return tables.filter(declaration.nodes, function(node)
    return node:is_due()
  end)
end

---@param declaration moonherd.Declaration
---@param name string Of one that it depends on.
---@return boolean waits Whether it takes a value from there that may need every host's step.
local function awaits_value(declaration, name)
  for property in declaration.after[name]:gmatch("[^, ]+") do
    for _, node in ipairs(property ~= "watch" and declaration.nodes or {}) do
      if not node.item and node.unknown and node.unknown[property] then
        return true
      end
    end
  end
  return false
end

---Takes all that can go next. Hosts whose declarations can all go are preferred, so that a change
---and its check are parted only when something on other hosts must come between them.
---@param waiting moonherd.Declaration[] Each comes after those that it depends on.
---@param hosts_of table<string, string> By name, the key of a declaration's hosts.
---@return moonherd.Declaration[] taken
---@return moonherd.Declaration[] rest
local function take_next(waiting, hosts_of)
  local is_ready = {} -- By name. False if it must wait, and nil if it is done.
  local has_work = {} -- By name: it, or something ready that it depends on, has a step.
  local is_held_up = {} -- By the key of the hosts.
  for _, declaration in ipairs(waiting) do
    local hosts = hosts_of[declaration.name]
    local ready = true
    local works = due_nodes(declaration)[1] ~= nil
    for name in pairs(declaration.after) do
      if has_work[name] then
        works = true
        ready = ready
          and is_ready[name]
          and hosts_of[name] == hosts
          and not awaits_value(declaration, name)
      end
    end
    is_ready[declaration.name] = ready
    has_work[declaration.name] = works
    is_held_up[hosts] = is_held_up[hosts] or not ready
  end
  local working = tables.filter(waiting, function(declaration)
    return has_work[declaration.name]
  end)
  local any_whole = tables.find(working, function(declaration)
    return not is_held_up[hosts_of[declaration.name]]
  end)
  local taken = {}
  local rest = {}
  for _, declaration in ipairs(working) do
    local hosts = hosts_of[declaration.name]
    local goes = not is_held_up[hosts]
    if not any_whole then
      goes = is_ready[declaration.name] and hosts == hosts_of[working[1].name]
    end
    table.insert(goes and taken or rest, declaration)
  end
  return taken, rest
end

---Adds a deletion to a pass, after those that it needs and that no pass has yet.
---@param pass moonherd.StackPass
---@param task moonherd.Deletion Or a task that only joins others.
---@param placed table<moonherd.StackTask, true>
local function place(pass, task, placed)
  if not placed[task] then
    placed[task] = true
    for _, needed in ipairs(task.needs) do
      place(pass, needed --[[@as moonherd.Deletion]], placed)
    end
    pass[#pass + 1] = task.entry and task or nil
  end
end

---@param declarations moonherd.Declaration[]
---@param making_room table<moonherd.Node, moonherd.Deletion[]> What each deletes before it is made.
---@param placed table<moonherd.StackTask, true>
---@return moonherd.StackPass elsewhere What must first be deleted from other hosts.
---@return moonherd.StackPass pass
local function passes_of(declarations, making_room, placed)
  local pass = {}
  local deletions = {}
  local hosts = {}
  for _, declaration in ipairs(declarations) do
    for _, node in ipairs(due_nodes(declaration)) do
      table.insert(pass, node)
      hosts[node.replaces and node.replaces.host or node:host_label()] = true
      tables.extend(deletions, making_room[node] or {})
    end
  end
  local all = {}
  local seen = setmetatable({}, { __index = placed })
  for _, deletion in ipairs(deletions) do
    place(all, deletion, seen)
  end
  local elsewhere = {}
  for _, deletion in ipairs(all) do
    if not hosts[deletion.entry.host] then
      place(elsewhere, deletion, placed)
    end
  end
  for _, deletion in ipairs(deletions) do
    place(pass, deletion, placed)
  end
  return elsewhere, pass
end

---@param list moonherd.StackEntry[]
---@return table<string, string> keys By name, the key of the hosts that had it before the update.
local function hosts_before(list)
  local hosts = {}
  for _, entry in ipairs(list) do
    hosts[entry.name] = hosts[entry.name] or {}
    hosts[entry.name][entries.is_pool_host(entry) and "\0" .. entry.name or entry.host] = true
  end
  return tables.convert(hosts, key_of)
end

---@param deletions moonherd.Deletion[] With the joining tasks. Each comes after those that it needs.
---@param hosts_of table<string, string>
---@return moonherd.StackPass[]
local function final_passes(deletions, hosts_of)
  local passes = {}
  local latest = {} -- By task, and then by the key of some hosts: the last pass that it waits for.
  for _, task in ipairs(deletions) do
    local before = {}
    for _, needed in ipairs(task.needs) do
      for hosts, number in pairs(latest[needed] or {}) do
        before[hosts] = math.max(before[hosts] or 1, number)
      end
    end
    latest[task] = before
    if task.entry then
      local own = hosts_of[task.entry.name]
      local number = 1
      for hosts, needed in pairs(before) do
        local is_beside = hosts == own or task.entry.implied
        number = math.max(number, is_beside and needed or needed + 1)
      end
      if not task.entry.implied then
        latest[task] = { [own] = number }
      end
      tables.file_under(passes, number, task)
    end
  end
  return passes
end

---@param plan moonherd.StackPlan
---@return moonherd.StackPass[] passes Some may be empty.
return function(plan)
  local hosts_of = {}
  local making_room = {}
  local waiting = {}
  for i, stage in ipairs(plan.stages) do
    for _, declaration in ipairs(stage.declarations) do
      local from_pool = declaration.resource.type.from_pool
      hosts_of[declaration.name] = from_pool and "\0" .. declaration.name
        or key_of(tables.set(tables.map(declaration.nodes, function(node)
          return node:host_label()
        end)))
      table.insert(waiting, declaration)
    end
    for _, deletion in ipairs(plan.stages[i + 1] and stage.deletions or {}) do
      local node = deletion.successor or deletion.in_way_of
      if node then
        tables.file_under(making_room, node, deletion)
      end
    end
  end

  local passes = {}
  local placed = {}
  local taken
  repeat
    taken, waiting = take_next(waiting, hosts_of)
    tables.extend(passes, { passes_of(taken, making_room, placed) })
  until not waiting[1]
  for i = 1, #plan.stages - 1 do
    for _, deletion in ipairs(plan.stages[i].deletions) do
      assert(placed[deletion] or not deletion.entry, "a deletion is in no pass")
    end
  end

  -- Deletions come last. They stay with a host's other steps if no other hosts are concerned.
  local were_on = hosts_before(plan.planner.prior.entries)
  local final = final_passes(plan.stages[#plan.stages].deletions, were_on)
  local concerned = {}
  for _, declaration in ipairs(taken) do
    concerned[hosts_of[declaration.name]] = true
  end
  for _, deletion in ipairs(final[1] or {}) do
    if not deletion.entry.implied then
      concerned[were_on[deletion.entry.name]] = true
    end
  end
  if final[1] and #tables.sorted_keys(concerned) == 1 then
    tables.extend(passes[#passes], table.remove(final, 1))
  end
  return tables.extend(passes, final)
end

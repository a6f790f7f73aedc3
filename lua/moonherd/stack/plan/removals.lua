---Plans the deletes: which entries go, and what each leaves behind.
local Ledger = require("moonherd.stack.plan.ledger")
local data = require("moonherd.project.data")
local engine = require("moonherd.resource")
local errors = require("moonherd.base.errors")
local parents = require("moonherd.stack.plan.parents")
local probes = require("moonherd.stack.plan.probes")
local staging = require("moonherd.stack.plan.staging")
local tables = require("moonherd.base.tables")
local values = require("moonherd.stack.declare.values")

local M = {}

---@class moonherd.Removing: moonherd.StackTask
---@field entry moonherd.StackEntry
---@field successor moonherd.Node? What replaces it.
---@field kept string? What is left, and why.
---@field only_forget boolean? Its host is not touched.
---@field gone boolean? Its host is no longer the stack's.
---@field stage integer? It must make room, at the start of that stage. The others go last.

---@param entries moonherd.StackEntry[]
---@param chosen table<string, true> Gains all that depends on it.
function M.add_dependents(entries, chosen)
  local dependents, queue = {}, tables.sorted_keys(chosen)
  for _, entry in ipairs(entries) do
    for name in pairs(entry.after) do
      dependents[name] = dependents[name] or {}
      dependents[name][entry.name] = true
    end
  end
  for _, name in ipairs(queue) do
    for dependent in pairs(dependents[name] or {}) do
      queue[#queue + 1], chosen[dependent] = not chosen[dependent] and dependent or nil, true
    end
  end
end

---Refuses to delete what an entry that is outside the update's targets still stands on.
---@param planner moonherd.Planner
---@param doomed table<moonherd.StackEntry, moonherd.Removing>
local function check_survivors(planner, doomed)
  local going, staying, stranded = {}, {}, {}
  for _, entry in ipairs(planner.ledger.entries) do
    local set = doomed[entry] and going or staying
    set[entry.name] = true
    if values.is_slot(entry) then
      set[Ledger.key(entry.owner, entry.index)] = true
    end
  end
  for _, node in ipairs(planner.nodes) do
    staying[node.declaration.name] = true
  end
  for _, entry in ipairs(planner.ledger.entries) do
    if not (doomed[entry] or planner.ledger.claims[entry] or entry.implied) then
      stranded[entry.name] = entry.owner and going[Ledger.key(entry.owner, entry.index)]
        or stranded[entry.name]
      for name in pairs(entry.after) do
        stranded[entry.name] = stranded[entry.name] or going[name] and not staying[name] or nil
      end
    end
  end
  if next(stranded) then
    local msg = "That would delete what '%s' depends on. Add it to the targets, or use "
      .. "--target-dependents"
    local names = table.concat(tables.sorted_keys(stranded), "', '")
    errors.raise("moonherd/stack-target", msg:format(names))
  end
end

---@param entry moonherd.StackEntry
---@return string? why It is only forgotten.
local function why_left(entry)
  return entry.retain and "it is to be retained"
    or entry.properties.absent and "it was only kept absent"
    or not (entry.made or entry.external or values.is_slot(entry)) and "the stack did not make it"
    or nil
end

---Says which removals will leave something, by a dry run of them on each host.
---@async
---@param session moonherd.StackSession
---@param planner moonherd.Planner
---@param order moonherd.Removing[]
local function foresee(session, planner, order)
  local errands, filled, living = {}, {}, {}
  for _, node in ipairs(order[1] and planner.nodes or {}) do
    local record = node.host and not node.index and (node.record or { properties = node.known })
    if record and node.op ~= "skip" and not record.properties.absent then
      Ledger.mark_above(filled, node.host, record.properties, node.declaration.name)
      living[Ledger.key(node.host, record.identity or "")] = node.declaration.name
    end
  end
  for _, task in ipairs(order) do
    local entry = task.entry
    local key = entry.identity and not task.stage and Ledger.key(entry.host, entry.identity)
    task.kept = why_left(entry)
      or living[key] and ("it is now '%s'"):format(living[key])
      or entry.type == "directory" and filled[key] and ("it holds '%s'"):format(filled[key])
      or nil
    task.only_forget = task.kept ~= nil or entry.external
    if not (task.only_forget or values.is_slot(entry)) then
      task.target, task.run_as = session.hosts:target(entry), entry.run_as
      task.item, errands[#errands + 1] = engine.restore(entry), task
    end
  end
  ---@async
  probes.by_host(errands, session.parallel, function(target, list, tasks)
    local outcomes, failure = engine.remove(target, list, { noop = true })
    if failure then
      local hint = failure.issue_code and ". If the host is gone for good, use 'stack forget'" or ""
      local msg = ("Cannot delete on %s: %s%s"):format(target.safe_name, failure.msg, hint)
      error(errors.new(failure.kind, msg, failure.details, failure.issue_code))
    end
    for i, outcome in ipairs(outcomes) do
      local is_sure = outcome.kept and not outcome.uncertain
      tasks[i].kept = is_sure and outcome.kept or outcome.kept and "perhaps: " .. outcome.kept
      tasks[i].only_forget = is_sure and outcome.status == "unchanged"
      if tasks[i].entry.unsure then
        tasks[i].only_forget, tasks[i].kept = true, "it could not be told from somebody else's"
      end
    end
  end)
end

---@param node moonherd.Node?
---@return boolean? absent Whether its update is a delete by another name.
local function is_wanted_absent(node)
  local change = node and node.op == "update" and (node.changes or {}).absent
  return change and change.to
end

---@param planner moonherd.Planner
---@return table<moonherd.StackEntry, moonherd.Node> successors
local function successors_in(planner)
  local successors = {}
  for _, node in ipairs(planner.nodes) do
    local old = node.replaces
    local rival = old and successors[old]
    if old and rival and node.record and data.equal(node.record.identity, old.identity) then
      successors[old], node = node, rival -- The thing itself counts before its name.
    end
    if rival or old and planner.ledger.claims[old] then
      node.op, node.replaces, node.replacing, node.deletes_first = "create", nil, nil, nil
    elseif old then
      successors[old] = node
    end
  end
  return successors
end

---@async
---@param session moonherd.StackSession
---@param planner moonherd.Planner
---@return moonherd.Removing[] gone Those on hosts that are no longer the stack's.
---@return moonherd.Stage[] stages
function M.plan(session, planner)
  local ledger, chosen, successors = planner.ledger, planner.chosen, successors_in(planner)
  if chosen and session.opts.target_dependents then
    M.add_dependents(ledger.entries, chosen)
  end
  local doomed, list, gone, protected, implied = {}, {}, {}, {}, {}
  for i = #ledger.entries, 1, -1 do
    local entry = ledger.entries[i]
    if ledger.lost[entry] then
      doomed[entry] = { entry = entry, needs = {}, only_forget = true, gone = true }
      doomed[entry].kept, gone[#gone + 1] = "the host is no longer the stack's", doomed[entry]
    elseif entry.implied and not (successors[entry] or ledger.claims[entry]) then
      implied[#implied + 1] = entry
    elseif successors[entry] or not ledger.claims[entry] and (not chosen or chosen[entry.name]) then
      doomed[entry] = { entry = entry, successor = successors[entry] }
      list[#list + 1], protected[entry.name] = doomed[entry], protected[entry.name] or entry.protect
    elseif entry.protect and is_wanted_absent(ledger.claims[entry]) then
      protected[entry.name] = true
    end
  end
  for _, entry in ipairs(parents.vacated(planner, implied, doomed)) do
    list[#list + 1] = { entry = entry }
  end
  if next(protected) then
    local msg = "'%s' is protected, so it cannot be deleted or replaced. Take 'protect' away in an "
      .. "update of its own first"
    local names = table.concat(tables.sorted_keys(protected), "', '")
    errors.raise("moonherd/stack-protected", msg:format(names))
  elseif chosen then
    check_survivors(planner, doomed)
  end

  local stages, order = staging(planner.order, list), {}
  for _, stage in ipairs(stages) do
    for _, task in ipairs(stage.removals) do
      order[#order + 1] = task.entry and task
    end
  end
  foresee(session, planner, order)
  return gone, stages
end

return M

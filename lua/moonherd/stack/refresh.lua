---Finds drift, and notes it in the entries so that the next update mends it.
local engine = require("moonherd.resource")
local errors = require("moonherd.base.errors")
local ignoring = require("moonherd.stack.declare.ignoring")
local items = require("moonherd.resource.declare.item")
local probes = require("moonherd.stack.plan.probes")
local removals = require("moonherd.stack.plan.removals")
local steps = require("moonherd.stack.plan.steps")
local text = require("moonherd.base.text")
local values = require("moonherd.stack.declare.values")

---The state keeps only digests of content, so an entry is compared in full while it is declared as
---it was applied. Of any other it is only asked whether it is still there.
---@async
---@param session moonherd.StackSession
---@param planner moonherd.Planner
---@return table<moonherd.StackEntry, moonherd.Errand>
local function look(session, planner)
  local ledger, chosen, found, compared, others = planner.ledger, planner.chosen, {}, {}, {}
  for _, entry in ipairs(ledger.entries) do
    local node, is_chosen = ledger.claims[entry], not chosen or chosen[entry.name]
    local is_there = entry.identity and not (entry.external or ledger.lost[entry])
    if is_chosen and is_there and engine.restore(entry).type.read then
      found[entry] = node and node.item and not node.changes and probes.of_node(node) or {}
      compared[#compared + 1] = found[entry].item and found[entry]
    end
  end
  probes.inspect(compared, session.parallel)
  for _, entry in ipairs(ledger.entries) do
    local errand = found[entry]
    if errand and not errand.unreachable and (errand.error or not errand.item) then
      local item, target = items.for_removal(engine.restore(entry)), session.hosts:target(entry)
      found[entry] = { target = target, run_as = entry.run_as, item = item, earlier = errand.error }
      others[#others + 1] = found[entry]
    end
  end
  probes.inspect(others, session.parallel)
  return found
end

---@param entry moonherd.StackEntry
---@param errand moonherd.Errand
---@return moonherd.StackStep step
---@return moonherd.Error? failure
local function judge(entry, errand)
  local outcome, node = errand.outcome, errand.node
  local is_gone = outcome.existed == false and not entry.properties.absent
  if is_gone and not (node and outcome.status == "unchanged") then
    return steps.of_entry(entry, "delete")
  elseif errand.error or errand.earlier then
    return steps.of_entry(entry, "same"), errand.earlier or errand.error
  end
  local changes = node and ignoring.filter(node.declaration, outcome.changes or {}) or {}
  local step = steps.of_entry(entry, next(changes) and "update" or "same")
  step.changes = next(changes) and changes or nil
  return step
end

---Goes on past hosts that fail. The changes to the state are queued, not committed.
---@async
---@param session moonherd.StackSession
---@param planner moonherd.Planner
---@return moonherd.StackStep[] steps One for each entry that is among the targets.
---@return moonherd.Error? failure
return function(session, planner)
  local state, chosen, list, failures = session.state, planner.chosen, {}, {}
  if chosen and session.opts.target_dependents then
    removals.add_dependents(planner.ledger.entries, chosen)
  end
  local found = look(session, planner)
  for _, entry in ipairs(planner.ledger.entries) do
    local step, failure = steps.of_entry(entry, "same"), nil
    if found[entry] then
      step, failure = judge(entry, found[entry])
    elseif planner.ledger.lost[entry] or values.is_slot(entry) and session.hosts:is_lost(entry) then
      step.op = "delete"
    end
    if failure then
      failures[#failures + 1] = ("%s on %s: %s"):format(entry.name, entry.host, failure.msg)
    elseif not chosen or chosen[entry.name] then
      list[#list + 1] = step
      if step.op == "delete" then
        step.note = "it is gone"
        state:drop(entry)
      elseif (found[entry] or {}).node and entry.drifted ~= (step.op == "update" or nil) then
        entry.drifted = step.op == "update" or nil
        state:put(entry)
      end
    end
  end
  local msg = ("%s could not be read. %s"):format(text.count(#failures, "resource"), failures[1])
  return list, failures[1] and errors.new("moonherd/refresh-failed", msg, { failures = failures })
end

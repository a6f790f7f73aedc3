---Carries out the deletes. An entry is dropped only once its thing is gone, or is to stay.
local data = require("moonherd.project.data")
local decision = require("moonherd.stack.plan.decision")
local engine = require("moonherd.resource")
local recording = require("moonherd.stack.apply.recording")
local steps = require("moonherd.stack.plan.steps")
local tables = require("moonherd.base.tables")
local values = require("moonherd.stack.declare.values")

local M = {}

---Calls off the removals whose successors turn out to replace nothing. They still keep others in order.
---@async
---@param tasks moonherd.Removing[]
function M.spare(tasks)
  for _, task in ipairs(tasks) do
    if task.successor then
      decision.reconsider(task.successor)
      task.entry = task.successor.replaces
    end
  end
end

---A thing whose name was unknown in the preview may turn out to be one that was to go. It then
---stays, and the newer entry owns it.
---@async
---@param session moonherd.StackSession
---@param tasks moonherd.Removing[]
function M.hand_over(session, tasks)
  local state, doomed = session.state, {}
  for _, task in ipairs(tasks) do
    if task.entry then
      doomed[task.entry.id] = true
    end
  end
  for _, task in ipairs(tasks) do
    local entry = task.entry
    local owner = entry and entry.identity and session.ledger:owner(entry)
    local heir = owner and not doomed[owner.id] and state.entries[owner.id]
    if heir then
      task.only_forget, task.kept = true, ("it is now '%s'"):format(heir.name)
      if
        entry.made
        and heir.type == entry.type
        and not (heir.external or heir.properties.absent)
      then
        heir.made = true
        state:put(heir)
      end
    end
  end
end

---@param session moonherd.StackSession
---@param task moonherd.Removing
local function drop(session, task)
  local entry, successor = task.entry, task.successor
  if task.kept and successor and successor.record and successor.record.identity then
    successor.inherits = data.equal(successor.record.identity, entry.identity) and entry.made or nil
  end
  session.state:drop(entry)
  session:report(steps.of_removal(task))
end

---The pool gives hosts back all or none, and does not mind being asked twice.
---@async
---@param session moonherd.StackSession
---@param tasks moonherd.Removing[] Of one owner.
local function release(session, tasks)
  local owner, names = assert(tasks[1].entry.owner), {}
  local held = session.hosts:held(owner, true)
  for _, task in ipairs(tasks) do
    local host = held[task.entry.index]
    names[#names + 1], task.entry.pending = host and host.instance.hostname, "deleting"
    session.state:put(task.entry)
  end
  session.state:commit()
  local chosen = tables.set(names)
  require("moonherd.pool.allocation.release")(session.runtime, owner, {
    check = not tasks[1].gone,
    only = function(booking)
      return chosen[booking.host]
    end,
  })
  for _, task in ipairs(tasks) do
    drop(session, task)
  end
end

---@async
---@param session moonherd.StackSession
---@param tasks moonherd.Removing[] Of one host and user.
---@param should_stop fun(): boolean
local function remove(session, tasks, should_stop)
  recording(session, should_stop, {
    ---@async
    run = function(opts)
      engine.remove(tasks[1].target, tables.pluck(tasks, "item"), opts)
    end,
    pending = function(index)
      local entry, definition = tasks[index].entry, tasks[index].item.type
      local unsure = entry.identity and definition.read and true or nil
      return tables.merge(entry, { pending = "deleting", unsure = unsure })
    end,
    succeed = function(index, outcome)
      tasks[index].kept = outcome.kept
      drop(session, tasks[index])
    end,
    step = function(index)
      return steps.of_removal(tasks[index])
    end,
  })
end

---@async
---@param session moonherd.StackSession
---@param tasks moonherd.Removing[] Those of one lane that are ready.
---@param should_stop fun(): boolean
function M.run(session, tasks, should_stop)
  if tasks[1].only_forget then
    for _, task in ipairs(tasks) do
      drop(session, task)
    end
  elseif values.is_slot(tasks[1].entry) then
    release(session, tasks)
  else
    remove(session, tasks, should_stop)
  end
  session.state:commit()
end

return M

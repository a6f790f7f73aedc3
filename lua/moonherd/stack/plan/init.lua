---A whole plan, as it is shown and then carried out.
local Planner = require("moonherd.stack.plan.planner")
local applying = require("moonherd.stack.apply.changes")
local deleting = require("moonherd.stack.apply.deletes")
local encoding = require("moonherd.stack.state.encoding")
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local outputs = require("moonherd.stack.declare.output")
local probes = require("moonherd.stack.plan.probes")
local removals = require("moonherd.stack.plan.removals")
local schedule = require("moonherd.stack.apply.scheduler")
local sensitive = require("moonherd.secrets.sensitive")
local steps = require("moonherd.stack.plan.steps")
local suggest = require("moonherd.base.suggest")
local tables = require("moonherd.base.tables")
local text = require("moonherd.base.text")
local values = require("moonherd.stack.declare.values")

---@class moonherd.StackPlan
---@field planner moonherd.Planner
---@field gone moonherd.Removing[]
---@field stages moonherd.Stage[]
---@field private session moonherd.StackSession
---@field private program moonherd.StackProgram
local Plan = {}
Plan.__index = Plan

---@async
---@param session moonherd.StackSession
---@param program moonherd.StackProgram
---@return moonherd.StackPlan
function Plan.new(session, program)
  local planner = Planner.run(session, program)
  local self = setmetatable({ session = session, program = program, planner = planner }, Plan)
  session.ledger = planner.ledger
  self.gone, self.stages = removals.plan(session, planner)
  probes.foresee(session, planner.nodes)
  return self
end

---A plan that only forgets what is on the hosts, and gives back those from the pool.
---@param session moonherd.StackSession
---@param hosts string[]
---@return moonherd.StackPlan
function Plan.forgetting(session, hosts)
  local named, known = tables.set(hosts), {}
  local entries = tables.filter(session.state:list(), function(entry)
    known[entry.host or ""] = true
    return named[entry.host]
  end)
  for _, host in ipairs(hosts) do
    if not known[host] then
      local msg = ("The stack has nothing on '%s'.%s"):format(host, suggest.hint(host, known))
      errors.raise("moonherd/stack-target", msg)
    end
  end
  local self, slots = { session = session, planner = { nodes = {} }, gone = {} }, {}
  self.stages = { { removals = slots, declarations = {} } }
  for _, entry in ipairs(entries) do
    local is_slot = values.is_slot(entry)
    local task = { entry = entry, needs = {}, gone = true, only_forget = not is_slot }
    task.kept = not is_slot and "it is only forgotten" or nil
    table.insert(is_slot and slots or self.gone, task)
  end
  return setmetatable(self, Plan)
end

---@return moonherd.StackStep[] steps In the order in which they would run, without the unchanged.
---@return moonherd.StackCounts counts
function Plan:steps()
  local list, counts = {}, {}
  ---@param tasks moonherd.Removing[]
  local function add_removals(tasks)
    for _, task in ipairs(tasks) do
      if task.entry then
        list[#list + 1] = steps.of_removal(task)
        steps.count(counts, list[#list].op)
      end
    end
  end
  ---@param nodes moonherd.Node[]
  local function add_nodes(nodes)
    for _, node in ipairs(nodes) do
      if node.op ~= "skip" then
        local is_renamed = node.old and not node.frozen and node.old.name ~= node.declaration.name
        list[#list + 1] = (node.op ~= "same" or is_renamed) and steps.of_node(node) or nil
        steps.count(counts, node.op)
      end
    end
  end
  add_removals(self.gone)
  for _, stage in ipairs(self.stages) do
    add_removals(stage.removals)
    for _, declaration in ipairs(stage.declarations) do
      add_nodes(declaration.nodes)
    end
  end
  return list, counts
end

---@async
---@param unknown any What stands for an output that is not known; by default its old value.
---@return table<string, any>
function Plan:outputs(unknown)
  local state, opened = self.session.state, {}
  if not self.program or self.planner.chosen and not self.program.list[1] then
    return state.outputs
  end
  for name, output in pairs(self.program.outputs) do
    local known, value = outputs.if_known(outputs.open, output)
    if known then
      opened[name] = value
    else
      opened[name] = unknown or state.outputs[name]
    end
  end
  encoding.check(opened)
  return opened
end

---@private
---@async
---@param tasks moonherd.StackTask[]
---@param lane fun(task: table): any, string?
---@param run async fun(session: moonherd.StackSession, batch: table[], should_stop: fun(): boolean)
function Plan:carry_out(tasks, lane, run)
  local session, events = self.session, self.session.runtime.events
  schedule(tasks, session.parallel, {
    lane = lane,
    ---@async
    run = function(batch, should_stop)
      local first = 1
      while batch[first] and not should_stop() do -- A host's tasks may be for several users.
        local last, run_as = first, select(2, lane(batch[first]))
        while batch[last + 1] and select(2, lane(batch[last + 1])) == run_as do
          last = last + 1
        end
        local some, id, began = table.move(batch, first, last, 1, {}), events:next_id(), fiber.now()
        local about = { id = id, target = (some[1].slot or some[1]).target }
        about.description = text.count(#some, "step")
        events:publish(tables.merge(about, { type = "stack_batch_start" }))
        local ok, err =
          fiber.try(fiber.with, { span = id, run_as = run_as }, run, session, some, should_stop)
        about.type, about.duration = "stack_batch_finish", fiber.now() - began
        about.error = not ok and err or nil
        events:publish(about)
        first = ok and last + 1 or error(err)
      end
    end,
  })
end

---@param task moonherd.Removing
---@return any lane
---@return string? run_as
local function lane_of_removal(task)
  if not task.entry or task.only_forget then
    return task.entry and "forgetting"
  end
  return task.target or task.entry.owner, task.run_as
end

---@param node moonherd.Node
---@return any lane
---@return string? run_as
local function lane_of_node(node)
  local declaration = node.declaration
  if declaration then
    return node.index and declaration or (node.slot or node).target, declaration.opts.run_as
  end
end

---Saves at once the nodes that have nothing to do but may have a new name or new options.
---@private
---@async
---@param declarations moonherd.Declaration[]
---@return moonherd.StackTask[] tasks The others, with one to join each declaration's.
function Plan:tasks(declarations)
  local tasks, done, state, allocation = {}, {}, self.session.state, nil
  for _, declaration in ipairs(declarations) do
    local start, finish = { needs = {} }, { needs = {} }
    for name in pairs(declaration.after) do
      start.needs[#start.needs + 1] = done[name]
    end
    for _, node in ipairs(declaration.selected and declaration.nodes or {}) do
      if node.op ~= "same" or not node.item then
        node.needs, finish.needs[#finish.needs + 1] = { start }, node
      elseif node.old.pending or node:is_stale() then
        node.entry = node:new_entry()
        node.entry.pending = nil
        state:put(node.entry)
      end
    end
    if finish.needs[1] and values.is_hosts(declaration.resource.type) then
      start.needs[#start.needs + 1], allocation = allocation, finish -- In the preview's order.
    end
    if start.needs[1] or finish.needs[1] then
      tables.extend(tables.extend(tasks, { start }), finish.needs)
      finish.needs[#finish.needs + 1] = start
      tasks[#tasks + 1], done[declaration.name] = finish, finish
    end
  end
  return tasks
end

---@param node moonherd.Node Or a task that only joins others.
---@return any
local function needs_key(node)
  return (node.declared or {}).env_vars
    or sensitive.within(node.declared)
    or sensitive.within(node.record)
end

---@async
function Plan:execute()
  local state, tasks = self.session.state, {}
  for i, stage in ipairs(self.stages) do
    tasks[i] = self:tasks(stage.declarations)
    if tables.find(tasks[i], needs_key) then
      state.store:secrets() -- So that the want of a key stops the update before it has begun.
    end
  end
  encoding.pack(state.store, { outputs = self:outputs(outputs.UNKNOWN_TEXT) }) -- Likewise.
  state:commit()
  self:carry_out(self.gone, lane_of_removal, deleting.run)
  for i, stage in ipairs(self.stages) do
    deleting.spare(stage.removals)
    deleting.hand_over(self.session, stage.removals)
    self:carry_out(stage.removals, lane_of_removal, deleting.run)
    self:carry_out(tasks[i], lane_of_node, applying.run)
  end
end

return Plan

---Carries out the nodes. An entry is on the disk, as pending, before its change begins.
local data = require("moonherd.project.data")
local decision = require("moonherd.stack.plan.decision")
local engine = require("moonherd.resource")
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local ignoring = require("moonherd.stack.declare.ignoring")
local parents = require("moonherd.stack.plan.parents")
local probes = require("moonherd.stack.plan.probes")
local recording = require("moonherd.stack.apply.recording")
local sensitive = require("moonherd.secrets.sensitive")
local steps = require("moonherd.stack.plan.steps")
local tables = require("moonherd.base.tables")
local text = require("moonherd.base.text")

local M = {}

local OUTPUT_LIMIT = 64 << 10

---Opens what was unknown. Raises if that calls for more than the preview showed.
---@async
---@param session moonherd.StackSession
---@param node moonherd.Node
---@return boolean is_needed
local function resolve_late(session, node)
  local declaration, slot = node.declaration, node.slot
  if not node.target then
    node.target, node.host = assert(slot).target, assert(slot).host
    node:declare()
  end
  decision.reconsider(node)
  local old = node.old
  node:resolve(old or node.replaces)
  if node.record.identity then
    session.ledger:declare(node, node.record.identity)
  end
  session.policies:check_resource(node)
  session.policies:enforce()
  if declaration.opts.external then
    return true
  elseif not old then
    node.changes = engine.compare(node.replaces or { properties = {} }, node.record)
    return true
  elseif ignoring.ignores_content(declaration) then
    node.record = ignoring.with_content_of(node.record, old)
  end
  local changes, replacing = engine.compare(old, node.record)
  if replacing[1] or not data.equal(node.record.identity, old.identity) then
    local msg = "'%s' turns out to need replacing, which the preview did not show. Run again"
    errors.raise("moonherd/stack-changed", msg:format(declaration.name))
  end
  node.changes = changes
  return node.op ~= "same" and (next(changes) or node.note) ~= nil
end

---@async
---@param session moonherd.StackSession
---@param node moonherd.Node
local function save(session, node)
  local entry = node.entry or node:new_entry()
  entry.outputs = next(node.outputs or {}) and node.outputs or nil
  entry.pending, entry.failed, entry.drifted, entry.unsure = nil, nil, nil, nil
  node.entry = entry
  session.state:put(entry)
  if node.op ~= "same" or node.is_reprieved then
    session:report(steps.of_node(node))
  end
end

---Only what a command printed is an output; a package manager's chatter is not worth keeping.
---@param node moonherd.Node
---@param outcome moonherd.ResourceOutcome
---@return table
local function outputs_of(node, outcome)
  local printed = not node.record.identity and sensitive.unwrap(outcome.output)
  if not printed then
    return outcome.status == "unchanged" and node.old and node.old.outputs or {}
  end
  printed = text.trim(printed:sub(-OUTPUT_LIMIT))
  return { output = sensitive.is(outcome.output) and sensitive.new(printed) or printed }
end

---@param session moonherd.StackSession
---@param node moonherd.Node
---@param coming moonherd.ResourceOutcome
---@return moonherd.StackEntry
local function pending(session, node, coming)
  local entry = node:new_entry()
  entry.pending, entry.changed = node.old and "updating" or "creating", session.number
  if not (coming.existed or entry.made or entry.properties.absent) then
    entry.made, entry.unsure = true, entry.identity and node:type().read and true or nil
  end
  node.entry = entry
  return entry
end

---@async
---@param session moonherd.StackSession
---@param node moonherd.Node
---@param outcome moonherd.ResourceOutcome
local function succeed(session, node, outcome)
  local entry = node.entry or node:new_entry()
  -- One that has only an `on_destroy` changes nothing now, and must still run then.
  local is_script = node:type().creation_only and not (outcome.existed or entry.properties.absent)
  entry.made = entry.made or node.inherits or is_script or nil
  entry.applied = node.watched and session.number
  node.entry, node.outputs = entry, outputs_of(node, outcome)
  parents.add(session, entry, outcome.parents or {})
  save(session, node)
end

---@async
---@param nodes moonherd.Node[]
---@return moonherd.Item[] list
---@return moonherd.Seen seen
local function items_of(nodes)
  local list, seen, kept = {}, {}, {}
  for i, node in ipairs(nodes) do
    list[i] = node.item
    if node.watched then -- The state says what has changed, so a failure in between loses nothing.
      local token = {} ---@type any
      node.item.watch, seen[token] = { token }, node:is_notified(node.old)
    end
    if node.old and ignoring.ignores_content(node.declaration) then
      kept[#kept + 1] = tables.merge(probes.of_node(node), { index = i })
    end
  end
  probes.inspect(kept, 1)
  for _, errand in ipairs(kept) do
    list[errand.index] = errand.outcome.existed ~= false and errand.item or errand.node.item
  end
  return list, seen
end

---@async
---@param session moonherd.StackSession
---@param nodes moonherd.Node[] Of one declaration.
local function allocate(session, nodes)
  local state, hosts = session.state, session.hosts
  for _, node in ipairs(nodes) do
    node.entry = node:new_entry()
    node.entry.pending = "creating"
    state:put(node.entry)
  end
  state:commit()
  local Lease = require("moonherd.pool.allocation.lease")
  local request = require("moonherd.stack.plan.slots").request(hosts, nodes)
  local ok, lease = fiber.try(Lease.new, session.runtime, request)
  local held, failure = hosts:held(nodes[1].owner --[[@as string]], true), nil
  for _, node in ipairs(nodes) do
    node.held = held[node.index]
    if ok then
      node.target, node.host = node.held.target, node.held.instance.hostname
      node.entry.host = node.host
      save(session, node)
    elseif not node.held then
      state:drop(node.entry)
    end
  end
  if ok then
    lease:__close()
  else
    failure = session:report(steps.of_node(nodes[1]), lease)
  end
  state:commit()
  return failure and error(failure)
end

---@async
---@param session moonherd.StackSession
---@param nodes moonherd.Node[] Those of one lane that are ready.
---@param should_stop fun(): boolean
function M.run(session, nodes, should_stop)
  if nodes[1].index then
    return allocate(session, nodes)
  end
  local due = {}
  for _, node in ipairs(nodes) do
    local ok, is_needed = true, true
    if not node.item then
      ok, is_needed = fiber.try(resolve_late, session, node)
    end
    if ok and node.declaration.opts.external and not node.outputs then
      ok, is_needed = fiber.try(probes.read, node)
      node.op = "read"
    end
    if not ok then
      error(session:report(steps.of_node(node), is_needed --[[@as moonherd.Error]]))
    elseif is_needed and node.op ~= "read" then
      due[#due + 1] = node
    else
      node.outputs = node.outputs or node.old.outputs or {}
      save(session, node)
    end
  end
  local list, seen = items_of(due)
  recording(session, should_stop, {
    ---@async
    run = function(opts)
      if list[1] then
        engine.apply(nodes[1].target, list, tables.merge(opts, { seen = seen }))
      end
    end,
    pending = function(index, coming)
      return pending(session, due[index], coming)
    end,
    ---@async
    succeed = function(index, outcome)
      succeed(session, due[index], outcome)
    end,
    step = function(index)
      return steps.of_node(due[index])
    end,
  })
end

return M

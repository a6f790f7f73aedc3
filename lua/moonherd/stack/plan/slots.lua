---Plans a `std.hosts`. Each of its hosts is a node, so growing creates some and shrinking deletes some.
local Hosts = require("moonherd.stack.state.hosts")
local Lease = require("moonherd.pool.allocation.lease")
local Ledger = require("moonherd.stack.plan.ledger")
local Node = require("moonherd.stack.plan.node")
local declarations = require("moonherd.resource.declare.declaration")
local engine = require("moonherd.resource")
local fiber = require("moonherd.fiber")
local outputs = require("moonherd.stack.declare.output")
local requests = require("moonherd.pool.allocation.request")
local system = require("moonherd.core.system")
local tables = require("moonherd.base.tables")

local M = {}

---@async
---@param hosts moonherd.StackHosts
---@param nodes moonherd.Node[] Those of one declaration that are to be allocated.
---@return moonherd.AllocateOpts request It gives back none of the hosts that the owner has.
function M.request(hosts, nodes)
  local owner = nodes[1].owner --[[@as string]]
  local wanted = tables.merge(hosts:held(owner))
  for _, node in ipairs(nodes) do
    wanted[node.index] = true
  end
  return Hosts.request(nodes[1].item.properties, owner, #tables.sorted_keys(wanted))
end

---Asks the pool what it would give after the update's earlier dealings with it, which also shows in
---time that it has too little.
---@async
---@param session moonherd.StackSession
---@param earlier moonherd.PlannedChange[] It gains this one.
---@param nodes moonherd.Node[]
local function guess(session, earlier, nodes)
  local request = M.request(session.hosts, nodes)
  if nodes[1].deletes_first and not nodes[1].replaces.retain then
    earlier[#earlier + 1] = { owner = nodes[1].replaces.owner }
  end
  local ok, lease = fiber.try(Lease.preview, session.runtime, request, earlier)
  if not ok and not (request.wait and lease.kind == "moonherd/pool-exhausted") then
    lease.msg = ("%s: %s"):format(nodes[1].declaration.name, lease.msg)
    error(lease)
  end
  local asked = requests.new("std.hosts", request, requests.ALLOCATION)
  asked.check = false
  earlier[#earlier + 1] = { owner = request.owner, request = asked }
  local by_index = {}
  for i, instance in ipairs(ok and lease.instances or {}) do
    by_index[instance.index] = { instance = instance, target = lease.targets[i] }
  end
  for _, node in ipairs(nodes) do
    node.guess = by_index[node.index]
  end
end

---@async
---@param session moonherd.StackSession
---@param ledger moonherd.Ledger
---@param model moonherd.Node Has the declared properties.
---@param forced boolean?
---@return moonherd.Node[]
function M.plan(session, ledger, model, forced)
  local declaration, hosts = model.declaration, session.hosts
  local newest, frozen = ledger:named(declaration, ""), not declaration.selected
  if not outputs.if_known(model.resolve, model, newest) then
    declarations.refuse(declaration.resource, "its properties must be known before the update")
  end
  local properties, held = model.item.properties, newest and hosts:held(newest.owner) or {}
  local terms = requests.new("std.hosts", properties, requests.ALLOCATION).terms
  local _, some = next(held)
  local replaced = not frozen and some and (forced or some.terms ~= terms)
  local owner = newest and not replaced and newest.owner
    or ("stack %s %s %.8s"):format(session.state.id, declaration.name, system.token())

  local nodes, fresh = {}, {}
  for index = 1, frozen and newest and newest.properties.count or properties.count do
    local old = newest and ledger:named(declaration, Ledger.key(newest.owner, index))
    local node = Node.new(declaration, { owner = owner, index = index, frozen = frozen })
    node.place = ("%s[%d]"):format(declaration.name, index)
    node.item, node.record, nodes[index] = model.item, model.record, node
    if replaced and old then
      node.op, node.replaces = "replace", old
      node.changes, node.replacing = engine.compare(old, model.record)
      node.deletes_first = declaration.opts.delete_before_replace
    elseif old and old.host and held[index] then
      node.op, node.old, node.held, node.changes = "same", old, held[index], {}
      node.target, node.host = held[index].target, held[index].instance.hostname
    else
      node.op, node.old = frozen and "skip" or "create", old
      node.note = old and old.host and not held[index] and old.host .. " was released" or nil
    end
    if node.old then
      ledger.claims[node.old] = node
    end
    fresh[#fresh + 1] = not (node.held or frozen) and node or nil
  end
  if fresh[1] and session.operation ~= "refresh" then
    guess(session, ledger.dealings, fresh)
  end
  return nodes
end

return M

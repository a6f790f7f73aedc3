---Looks at the hosts, in one round trip for each, and changes nothing.
local data = require("moonherd.project.data")
local declarations = require("moonherd.resource.declare.declaration")
local engine = require("moonherd.resource")
local fiber = require("moonherd.fiber")
local hash = require("moonherd.core.hash")
local ignoring = require("moonherd.stack.declare.ignoring")
local items = require("moonherd.resource.declare.item")
local sensitive = require("moonherd.secrets.sensitive")
local tables = require("moonherd.base.tables")

local M = {}

---Something to do on one host, as one user.
---@class moonherd.Errand
---@field target moonherd.Target
---@field run_as string?
---@field item moonherd.Item
---@field [string] any

---Calls `fn` once for each host and user, with their errands in the order given.
---@async
---@param errands moonherd.Errand[]
---@param parallel integer
---@param fn async fun(target: moonherd.Target, list: moonherd.Item[], errands: moonherd.Errand[])
function M.by_host(errands, parallel, fn)
  local groups, found = {}, {}
  for _, errand in ipairs(errands) do
    local key = errand.target.safe_name .. "\n" .. (errand.run_as or "")
    if not found[key] then
      found[key] = {}
      groups[#groups + 1] = found[key]
    end
    table.insert(found[key], errand)
  end
  ---@async
  fiber.each(groups, parallel, function(group)
    local list = tables.pluck(group, "item")
    fiber.with({ run_as = group[1].run_as }, fn, group[1].target, list, group)
  end)
end

---Gives each errand the `outcome` of its probe, and what its type read as `have`.
---@async
---@param errands moonherd.Errand[]
---@param parallel integer
function M.inspect(errands, parallel)
  ---@async
  M.by_host(errands, parallel, function(target, list, group)
    local haves = {}
    local outcomes, failure = engine.inspect(target, list, { haves = haves })
    for i, errand in ipairs(group) do
      errand.outcome, errand.have = outcomes[i], haves[i]
      errand.error, errand.unreachable = failure or outcomes[i].error, failure
    end
  end)
end

---@param node moonherd.Node
---@return moonherd.Errand
function M.of_node(node)
  local declaration, item = node.declaration, node.item --[[@as moonherd.Item]]
  if node.old and ignoring.ignores_content(declaration) then
    item = ignoring.with_content_of(item)
  end
  return { target = node.target, run_as = declaration.opts.run_as, item = item, node = node }
end

---Reads an external resource, whose outputs are what its type found.
---@async
---@param node moonherd.Node
function M.read(node)
  local errand, resource = M.of_node(node), node.declaration.resource
  M.inspect({ errand }, 1)
  local have = errand.have
  if not have or have.exists == false then
    local why = errand.error and not have and errand.error.msg or "it does not exist"
    declarations.refuse(resource, "it is external, but on %s %s", node.host, why)
  end
  local inherited = (getmetatable(have) or {}).__index
  node.outputs = {}
  for name, value in pairs(tables.merge(type(inherited) == "table" and inherited or nil, have)) do
    local is_private = name == "text" or (resource.type.properties[name] or {}).sensitive
    node.outputs[name] = not is_private and type(value) ~= "table" and value or nil
  end
  if sensitive.within(node.item.properties) then
    for name, value in pairs(node.outputs) do
      node.outputs[name] = sensitive.composed(value)
    end
  end
  if node.old and node.old.external and data.equal(node.old.outputs, node.outputs) then
    node.op, node.changes = "same", {}
  end
end

---@param entry moonherd.StackEntry
---@param have table?
---@return boolean
local function is_as_written(entry, have)
  local properties = entry.properties
  local written = properties.sha256 or sensitive.unwrap(properties.content) or hash.sha256("")
  return not (have and have.kind == "file") or written:sub(-64) == have.sha256
end

---After a creation or removal that did not end well, the stack goes on owning only what is there
---and, if it is a file, holds what the stack wrote. Anything else is somebody else's.
---@async
---@param session moonherd.StackSession
---@param entries moonherd.StackEntry[]
---@return moonherd.StackEntry[] settled Those whose hosts answered.
function M.verify(session, entries)
  local errands, settled = {}, {}
  for _, entry in ipairs(entries) do
    if entry.unsure and not session.hosts:is_lost(entry) then
      local item = engine.restore(entry)
      if (item.type.properties.content or {}).content then
        item.properties = tables.merge(item.properties, { content = "" }) -- To get its digest.
      else
        item = items.for_removal(item)
      end
      local target = session.hosts:target(entry)
      errands[#errands + 1] = { target = target, run_as = entry.run_as, item = item, entry = entry }
    end
  end
  M.inspect(errands, session.parallel)
  for _, errand in ipairs(errands) do
    local entry, have = errand.entry, errand.have
    if not errand.unreachable then
      entry.made = have and have.exists ~= false and is_as_written(entry, have) or nil
      entry.unsure, settled[#settled + 1] = nil, entry
    end
  end
  return settled
end

---Adds to the plan what only the hosts can tell: what is there already, and how content differs.
---A host that does not answer may still be booting, which is no failure.
---@async
---@param session moonherd.StackSession
---@param nodes moonherd.Node[]
function M.foresee(session, nodes)
  local errands = {}
  for _, node in ipairs(nodes) do
    local changes = node.op == "create" or node.op == "update" or node.op == "replace"
    if changes and node.record and node.record.identity and node:type().read then
      errands[#errands + 1] = M.of_node(node)
    end
  end
  M.inspect(errands, session.parallel)
  for _, errand in ipairs(errands) do
    local node, outcome = errand.node, errand.outcome
    local found = ignoring.filter(node.old and node.declaration or {}, outcome.changes or {})
    node.found = node.op == "update" and found or { content = found.content }
    node.found.exists = nil
    local old = node.old or node.replaces
    local is_new = not (old and data.equal(old.identity, node.record.identity))
    if is_new and outcome.existed and not node.record.properties.absent then
      node.found, node.note = found, "it is there already, so it will never be removed"
    end
  end
end

return M

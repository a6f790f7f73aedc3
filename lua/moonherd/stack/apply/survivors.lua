---Checks that the deletions have taken nothing that is still declared. No plan can foresee all
---that a script or a package manager removes.
local entries = require("moonherd.stack.state.entry")
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local probes = require("moonherd.stack.plan.probes")
local sensitive = require("moonherd.secrets.sensitive")
local tables = require("moonherd.base.tables")

---@class moonherd.Survivors
---@field private session moonherd.StackSession
---@field private nodes moonherd.Node[] All of the update's.
---@field private present moonherd.Node[] Those that were there just before a deletion near them.
---@field private is_noted table<moonherd.Node, true>
local Survivors = {}
Survivors.__index = Survivors

---@param session moonherd.StackSession
---@param nodes moonherd.Node[]
---@return moonherd.Survivors
function Survivors.new(session, nodes)
  return setmetatable({ session = session, nodes = nodes, present = {}, is_noted = {} }, Survivors)
end

---@private
---@async
---@param nodes moonherd.Node[]
---@param existed boolean
---@return moonherd.Node[] found Those that the hosts say exist, or do not.
function Survivors:find(nodes, existed)
  local list = tables.map(nodes, probes.of_node)
  probes.inspect(list, self.session.parallel)
  local found = tables.filter(list, function(probe)
    return probe.outcome.existed == existed
  end)
  return tables.pluck(found, "node")
end

---@param node moonherd.Node
---@return boolean
local function can_be_looked_for(node)
  local is_in_place = not node.is_left_out and (node.entry or node.op == "same")
  local record = is_in_place and node.target and node.record
  return record and record.identity and node:type().read and not record.properties.absent or false
end

---Notes what is there on the machines of these deletions. Two addresses can be one machine, so
---what this update has just made under the identity of a deleted thing counts too.
---@async
---@param deletions moonherd.Deletion[] They are about to run.
function Survivors:note(deletions)
  local machines = {}
  local identities = {}
  for _, deletion in ipairs(deletions) do
    if deletion.entry and deletion.item and not deletion.only_forget then
      machines[entries.machine_key(deletion.entry)] = true
      machines[deletion.entry.host] = true
      identities[sensitive.unwrap(deletion.entry.identity) or ""] = true
    end
  end
  local near = tables.filter(next(machines) and self.nodes or {}, function(node)
    if self.is_noted[node] or not can_be_looked_for(node) then
      return false
    end
    local is_twin = not node.old and identities[sensitive.unwrap(node.record.identity)]
    return is_twin or machines[node.host] or machines[entries.machine_key(node)]
  end)
  for _, node in ipairs(self:find(near, true)) do
    self.is_noted[node] = true
    table.insert(self.present, node)
  end
end

---Marks as drifted what has gone since it was noted, so that the next update makes it again.
---It does so even if the work fails, whose error then comes first.
---@async
---@param work async fun()
function Survivors:watch(work)
  local ok, failure = fiber.try(work)
  local state = self.session.state
  local gone = self:find(self.present, false)
  for _, node in ipairs(gone) do
    state:put(tables.merge(state.entries[(node.entry or node.old).id], { drifted = true }))
  end
  if not ok then
    error(failure)
  elseif gone[1] then
    local msg =
      "A delete also took '%s' on %s, which is still declared. Run 'up' again to restore it"
    errors.raise("moonherd/stack-failed", msg:format(gone[1].declaration.name, gone[1].host))
  end
end

return Survivors

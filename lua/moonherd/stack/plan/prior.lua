---The entries from before this update. Nodes claim them, and what no node claims is deleted.
local declarations = require("moonherd.resource.declare.declaration")
local entries = require("moonherd.stack.state.entry")

---@class moonherd.PriorState
---@field entries moonherd.StackEntry[]
---@field claims table<moonherd.StackEntry, moonherd.Node>
---@field covered table<moonherd.StackEntry, moonherd.Node> Unclaimed ones whose thing a node declares too.
---@field lost table<moonherd.StackEntry, true> Those on hosts that the pool no longer holds for the stack.
---@field by_identity table<string, moonherd.StackEntry> By `entries.identity_key`.
---@field declared table<string, moonherd.Node> The nodes of this update, by the same keys.
---@field private by_name table<string, table<string, moonherd.StackEntry>> And then by place.
local Prior = {}
Prior.__index = Prior

---The place under which a name has its newest host from the pool.
Prior.NEWEST = ""

---An interrupted replacement leaves two entries for one thing. The newer one counts.
---@async
---@param list moonherd.StackEntry[] The oldest first.
---@param hosts moonherd.StackHosts
---@return moonherd.PriorState
function Prior.new(list, hosts)
  local self = setmetatable({
    entries = list,
    claims = {},
    covered = {},
    lost = {},
    by_identity = {},
    declared = {},
    by_name = {},
  }, Prior)
  for _, entry in ipairs(list) do
    local places = self.by_name[entry.name] or {}
    self.by_name[entry.name] = places
    if entries.is_pool_host(entry) then
      places[Prior.NEWEST] = entry
      places[entries.pool_key(entry)] = entry
    elseif hosts:is_lost(entry) then
      self.lost[entry] = true
    else
      if not entry.implied then
        places[entry.host] = entry
      end
      if entry.identity then
        self.by_identity[entries.identity_key(entry)] = entry
      end
    end
  end
  return self
end

---@param name string
---@return boolean
function Prior:has(name)
  return self.by_name[name] ~= nil
end

---@param declaration moonherd.Declaration
---@param place string A host's name, the `pool_key` of a host from the pool, or `NEWEST`.
---@return moonherd.StackEntry? entry The unclaimed one with the declaration's name, or an alias.
function Prior:named(declaration, place)
  local aliases = declaration.opts.aliases or {}
  for i = 0, #aliases do
    local places = self.by_name[aliases[i] or declaration.name]
    local entry = places and places[place]
    if entry and not self.claims[entry] then
      return entry
    end
  end
end

---@param entry moonherd.StackEntry One with an identity.
---@return moonherd.StackEntry? latest The newest for the same thing, even one from this update.
function Prior:latest(entry)
  local key = entries.identity_key(entry)
  local node = self.covered[entry] or self.declared[key]
  return node and (node.entry or node.old) or self.by_identity[key]
end

---Raises if another declaration means the same thing on that host.
---@param node moonherd.Node
---@param identity string|moonherd.Sensitive
---@return moonherd.StackEntry? entry The old one for that thing, whatever its name.
function Prior:declare(node, identity)
  local key = entries.key(node:host_label(), identity)
  local entry = self.by_identity[key]
  local other = self.declared[key] or self.claims[entry]
  if other and other ~= node then
    local msg = "'%s' and '%s' both declare it on %s"
    local second = node.declaration
    declarations.refuse(
      second.resource,
      msg,
      other.declaration.name,
      second.name,
      node:host_label()
    )
  end
  self.declared[key] = node
  return entry
end

return Prior

---The old entries, as the declarations come to claim them. What nobody claims is deleted.
local declarations = require("moonherd.resource.declare.declaration")
local parent = require("moonherd.resource.converge.survey").parent
local sensitive = require("moonherd.secrets.sensitive")
local values = require("moonherd.stack.declare.values")

---@class moonherd.Ledger
---@field entries moonherd.StackEntry[]
---@field claims table<moonherd.StackEntry, moonherd.Node>
---@field lost table<moonherd.StackEntry, true>
---@field dealings moonherd.PlannedChange[] With the pool, as far as they are planned.
---@field things table<string, moonherd.StackEntry> By `key`.
---@field declared table<string, moonherd.Node> Likewise.
---@field private names table<string, table<string, moonherd.StackEntry>>
local Ledger = {}
Ledger.__index = Ledger

---@param host string Or an owner in the pool.
---@param identity string|moonherd.Sensitive|integer Or the index of one of its hosts.
---@return string key The same for all that means one thing on one host.
function Ledger.key(host, identity)
  return host .. "\n" .. sensitive.unwrap(identity)
end

---@param host string?
---@param properties table
---@return fun(): string? keys Of the directories above its `path`, the nearest first.
function Ledger.above(host, properties)
  local path = host and properties.path
  return function()
    path = type(path) == "string" and parent(path) or nil
    return path and Ledger.key(host --[[@as string]], "path:" .. path)
  end
end

---@param marks table<string, any> Gains the value under each of those keys that it lacks.
---@param host string?
---@param properties table
---@param value any
function Ledger.mark_above(marks, host, properties, value)
  for key in Ledger.above(host, properties) do
    if marks[key] then
      return
    end
    marks[key] = value
  end
end

---Of two entries for one thing, as a replacement that was cut short leaves, the newer counts.
---@async
---@param entries moonherd.StackEntry[] The oldest first.
---@param hosts moonherd.StackHosts
---@return moonherd.Ledger
function Ledger.new(entries, hosts)
  local self = { entries = entries, claims = {}, lost = {}, things = {}, names = {}, declared = {} }
  self.dealings = {}
  for _, entry in ipairs(entries) do
    local places, is_slot = self.names[entry.name] or {}, values.is_slot(entry)
    self.names[entry.name] = places
    if is_slot then
      places[""], places[Ledger.key(entry.owner, entry.index)] = entry, entry
    elseif hosts:is_lost(entry) then
      self.lost[entry] = true
    else
      places[entry.host] = not entry.implied and entry or places[entry.host]
      if entry.identity then
        self.things[Ledger.key(entry.host, entry.identity)] = entry
      end
    end
  end
  return setmetatable(self, Ledger)
end

---@param name string
---@return boolean
function Ledger:has(name)
  return self.names[name] ~= nil
end

---@param declaration moonherd.Declaration
---@param place string A host, the key of a host from the pool, or "" for the newest of those.
---@return moonherd.StackEntry? entry That of its name, or of an earlier one.
function Ledger:named(declaration, place)
  local aliases = declaration.opts.aliases or {}
  for i = 0, #aliases do
    local places = self.names[aliases[i] or declaration.name]
    if places and places[place] and not self.claims[places[place]] then
      return places[place]
    end
  end
end

---@param entry moonherd.StackEntry One with an identity.
---@return moonherd.StackEntry? latest That for the same thing, which may be one of this update's.
function Ledger:owner(entry)
  local key = Ledger.key(entry.host, entry.identity)
  local node = self.declared[key]
  return node and (node.entry or node.old) or self.things[key]
end

---Raises if another declaration means the same thing on that host.
---@param node moonherd.Node
---@param identity string|moonherd.Sensitive
---@return moonherd.StackEntry? entry The old one for that thing, whatever its name.
function Ledger:declare(node, identity)
  local key = Ledger.key(node.host or node.place, identity)
  local entry = self.things[key]
  local other = self.declared[key] or self.claims[entry]
  if other and other ~= node then
    local msg = "'%s' and '%s' both declare it on %s"
    local first, second = other.declaration, node.declaration
    declarations.refuse(second.resource, msg, first.name, second.name, node.host or node.place)
  end
  self.declared[key] = node
  return entry
end

return Ledger

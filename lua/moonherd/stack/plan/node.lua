---One declaration on one host, on its way from the plan to the state.
local data = require("moonherd.project.data")
local declarations = require("moonherd.resource.declare.declaration")
local engine = require("moonherd.resource")
local fiber = require("moonherd.fiber")
local ignoring = require("moonherd.stack.declare.ignoring")
local outputs = require("moonherd.stack.declare.output")
local sensitive = require("moonherd.secrets.sensitive")
local tables = require("moonherd.base.tables")

---@class moonherd.Node
---@field declaration moonherd.Declaration
---@field place string The host's name; or, such as "web[3]", which of the pool's it will be.
---@field host string?
---@field target moonherd.Target? nil until the host is allocated.
---@field address string?
---@field slot moonherd.Node? The host from the pool that it is on.
---@field owner string? With `index`, `held` and `guess`: for a host from the pool.
---@field index integer?
---@field held moonherd.HeldHost?
---@field guess moonherd.HeldHost? What the pool would give now.
---@field declared table? Its properties, with outputs still closed.
---@field item moonherd.Item? nil while some of its properties are unknown.
---@field record moonherd.ItemRecord?
---@field known table Until there is an Item: the properties that are known.
---@field unknown table<string, true>? And those that are not.
---@field concealed table<string, boolean?>? Those of the known that are not to be shown.
---@field rehearsed moonherd.Item? What it comes to on the hosts that the pool would give now.
---@field watched moonherd.Node[]?
---@field op "same"|"create"|"update"|"replace"|"read"|"skip"
---@field old moonherd.StackEntry? The entry that it continues.
---@field replaces moonherd.StackEntry?
---@field deletes_first boolean?
---@field otherwise { op: string, note: string? }? What it is if its unknown values force nothing.
---@field is_reprieved boolean? That came true.
---@field frozen boolean? It is outside the update's targets.
---@field changes table<string, moonherd.Change>?
---@field replacing string[]?
---@field note string?
---@field outputs table? nil until they are known.
---@field entry moonherd.StackEntry? Once it is saved.
---@field [string] any
local Node = {}
Node.__index = Node

local NOTHING = {}

---@param declaration moonherd.Declaration
---@param fields table
---@return moonherd.Node
function Node.new(declaration, fields)
  fields.declaration, fields.known = declaration, NOTHING
  return setmetatable(fields, Node)
end

---Calls the functions among its properties. For a host that is yet to come they get the one that
---the pool would give now, and what they return only shows what they depend on.
---@async
function Node:declare()
  local resource, target = self.declaration.resource, self.target
  if resource.checked then
    self.declared = resource.given --[[@as table]]
  elseif target or not self.slot then
    self.declared = engine.declared(resource, target --[[@as moonherd.Target]])
  else
    local guess, ok, declared = self.slot.guess, false, nil
    if guess then
      ok, declared = fiber.try(engine.declared, resource, guess.target)
      if not (ok or declared.details.result_set) then -- The host may be yet to boot.
        error(declared)
      end
    end
    self.declared = ok and declared or type(resource.given) == "table" and resource.given or {}
  end
end

---@private
---@async
---@param target moonherd.Target?
---@param old moonherd.StackEntry?
---@param is_tentative boolean?
---@return moonherd.Item
function Node:open(target, old, is_tentative)
  local declaration = self.declaration
  ---@cast target -nil
  if declaration.resource.checked and not (old and declaration.ignored) then
    return engine.resolve(declaration.resource, target)
  end
  local declared = tables.merge(self.declared)
  if old then
    ignoring.restore(declaration, declared, old, false)
  end
  declared = outputs.open(declared, { place = self.place, is_tentative = is_tentative })
  if old then
    ignoring.restore(declaration, declared, old, true)
  end
  return engine.resolve(declaration.resource, target, declared)
end

---Raises `UNKNOWN` if it is too early.
---@async
---@param old moonherd.StackEntry? Has the values of the ignored properties.
function Node:resolve(old)
  self.item = self:open(self.target, old and old.type == self:type().name and old or nil)
  self.record = engine.record(self.item)
end

---Finds now what is sure to be wrong later, such as a missing template.
---@private
---@async
---@return moonherd.Item?
function Node:rehearse()
  local target = self.target or self.slot.guess and self.slot.guess.target
  local is_open = self.target or self.declared ~= self.declaration.resource.given
  if not (target and (is_open and next(self.declared) or self.declaration.resource.checked)) then
    return nil
  end
  local ok, item = fiber.try(self.open, self, target, nil, true)
  if not ok and item ~= outputs.UNKNOWN and not item.details.result_set then
    error(item)
  end
  return ok and item or nil
end

---Sorts the properties into the known and the unknown.
---@async
---@param old moonherd.StackEntry?
function Node:resolve_in_part(old)
  local resource, known, unknown = self.declaration.resource, {}, {}
  local given, properties = self.target and tables.merge(self.declared) or resource.given, {}
  if old and old.type == resource.type.name then
    ignoring.restore(self.declaration, given --[[@as table]], old, false)
  end
  local rehearsed = self:rehearse()
  for name, property in pairs(resource.type.properties) do
    local value, is_known = type(given) == "table" and given[name], false
    if type(given) == "function" then
      is_known = name == resource.type.key and resource.key ~= nil
      value = resource.key
    end
    if is_known or type(given) == "table" and type(value) ~= "function" then
      is_known, value = outputs.if_known(outputs.open, value, { place = self.place })
    end
    if is_known then
      known[name], properties[name] = value, property
    elseif type(given) == "table" or self.declared[name] ~= nil or not rehearsed then
      unknown[name] = true
    end
  end
  local partial = tables.merge(resource, { type = { name = resource.type.name } })
  partial.type.properties = properties
  self.known = declarations.check(setmetatable(partial, getmetatable(resource)), known) or {}
  self.unknown, self.concealed, self.rehearsed = unknown, {}, rehearsed
  for name, property in pairs(properties) do -- A type may make a secret of what it is given.
    self.concealed[name] = property.sensitive
      and (not rehearsed or sensitive.within(rehearsed.properties[name]))
  end
  if rehearsed and not unknown[resource.type.key or ""] then
    self.likely_identity = rehearsed.identity or rehearsed.secret_identity
  end
end

---@return moonherd.ResourceType
function Node:type()
  return self.declaration.resource.type
end

---@return boolean
function Node:has_step()
  return self.op ~= "same" and self.op ~= "skip"
end

---@return string
function Node:title()
  local definition, key = self:type(), self.known[self:type().key]
  return self.record and self.record.title
    or type(key) == "string" and definition.name .. " " .. key
    or definition.name
end

---@param old moonherd.StackEntry?
---@return boolean notified Whether what it watches has changed since that was last applied.
function Node:is_notified(old)
  return tables.find(self.watched or NOTHING, function(watched)
    return ((watched.entry or watched.old or NOTHING).changed or 0) > (old and old.applied or 0)
  end) ~= nil
end

---@return moonherd.StackEntry entry What it is now declared as, with all that its old one has learnt.
function Node:new_entry()
  local declaration, old, slot = self.declaration, self.old or NOTHING, self.slot or self
  local opts, entry = declaration.opts, tables.merge(old, self.record)
  entry.name, entry.after, entry.identity =
    declaration.name, declaration.after, self.record.identity
  entry.host, entry.address = self.host, self.address
  entry.owner, entry.index, entry.implied = slot.owner, slot.index, nil
  entry.run_as = opts.run_as or fiber.context().run_as
  entry.protect, entry.retain = opts.protect or nil, opts.retain_on_delete or nil
  entry.external, entry.outputs =
    opts.external or nil, self.outputs ~= NOTHING and self.outputs or nil
  if opts.external or self.record.properties.absent or old.unsure then
    entry.made, entry.unsure = nil, nil
  end
  return entry
end

---@return boolean stale Whether its entry must be saved even though nothing is to be done.
function Node:is_stale()
  local old, new = assert(self.old), self:new_entry()
  new.properties = not self.changes and old.properties or new.properties
  for key, value in pairs(new) do
    if value ~= old[key] and not data.equal(value, old[key]) then
      return true
    end
  end
  for key in pairs(old) do
    if new[key] == nil then
      return true
    end
  end
  return false
end

---Takes its outputs from its old entry, as nothing will change them.
function Node:keep_outputs()
  self.outputs = self.old and (self.old.outputs or NOTHING)
end

return Node

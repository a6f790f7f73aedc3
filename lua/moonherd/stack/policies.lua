---Policy packs: rules that judge the plan before anything is changed.
local errors = require("moonherd.base.errors")
local files = require("moonherd.base.files")
local options = require("moonherd.schema.options")
local outputs = require("moonherd.stack.declare.output")
local tables = require("moonherd.base.tables")
local text = require("moonherd.base.text")

---A rule returns nothing, a message, or a list of messages.
---@class moonherd.PolicyRule
---@field name string
---@field level "advisory"|"mandatory"
---@field description string?
---@field type string? A resource rule then sees only resources of this type.
---@field resource (fun(resource: moonherd.PolicySubject): (string|string[])?)?
---@field stack (fun(resources: moonherd.PolicySubject[]): (string|string[])?)?

---@class moonherd.PolicyPack
---@field name string
---@field version string?
---@field rules moonherd.PolicyRule[]

---@class moonherd.PolicySubject
---@field name string
---@field type string
---@field host string
---@field op string
---@field properties table A mandatory rule that reads an unknown one is violated. An advisory one waits for the update.
---@field unknown table<string, true> The properties that only the update can tell.
---@field options moonherd.AddOpts
---@field after string[]

---@class moonherd.Violation
---@field pack string
---@field version string?
---@field rule string
---@field level "advisory"|"mandatory"
---@field message string
---@field name string? With `host`: the resource, if a resource rule found it.
---@field host string?

---@class moonherd.Policies
---@field packs moonherd.PolicyPack[]
---@field violations moonherd.Violation[]
---@field private events moonherd.Events
---@field private reported table<string, true>
---@field private mandatory integer
local Policies = {}
Policies.__index = Policies

local PACK =
  { name = options.string, version = options.string, rules = options.list_of(options.table) }
local RULE = {
  name = options.string,
  level = options.one_of("advisory", "mandatory"),
  description = options.string,
  type = options.string,
  resource = options.func,
  stack = options.func,
}
local VERDICT = options.strings
local UNDECIDED = "the rule reads a value that only the update can tell. Make its source first, with "
  .. "--target, or let the rule ask 'unknown'"

---@async
---@param runtime moonherd.Runtime
---@param file string
---@return moonherd.PolicyPack
local function read(runtime, file)
  local lua = require("moonherd.plan.lua")
  local caller = "the policy pack " .. file
  local pack = lua.define(lua.compile(runtime, file), file)
  options.check(caller, options.expect(caller, "what it returns", pack, options.table), PACK)
  options.expect(caller, "its name", pack.name, PACK.name)
  for i, rule in ipairs(options.expect(caller, "its rules", pack.rules, PACK.rules)) do
    local where = ("%s, rule %d"):format(caller, i)
    options.expect(where, "its name", options.check(where, rule, RULE).name, RULE.name)
    options.expect(where, "its level", rule.level, RULE.level)
    if (rule.resource == nil) == (rule.stack == nil) then
      errors.misuse("%s: give it one function, either 'resource' or 'stack'", where)
    end
  end
  return pack
end

---@async
---@param runtime moonherd.Runtime
---@param paths string[]
---@param directory string
---@return moonherd.Policies
function Policies.load(runtime, paths, directory)
  ---@async
  local packs = tables.map(paths, function(path)
    return read(runtime, files.absolute(path, directory))
  end)
  local self =
    { packs = packs, violations = {}, events = runtime.events, reported = {}, mandatory = 0 }
  return setmetatable(self, Policies)
end

---@param node moonherd.Node
---@return table properties
---@return table<string, true> unknown
local function properties_of(node)
  local whole = node.item or node.tentative_item or node.is_excluded and node.old
  if whole then
    return tables.merge(whole.properties), {}
  end
  local unknown = tables.merge(node.unknown)
  for name, property in pairs(node:type().properties) do -- Content may come of other properties.
    unknown[name] = unknown[name] or property.content and node.known[name] == nil or nil
  end
  local guard = {}
  function guard.__index(_, name)
    return unknown[name] and error(outputs.UNKNOWN) or nil
  end
  function guard.__pairs(known)
    return next(unknown) and error(outputs.UNKNOWN) or next, known
  end
  return setmetatable(tables.merge(node.known), guard), unknown
end

---@param node moonherd.Node
---@return moonherd.PolicySubject
local function subject_of(node)
  local declaration = node.declaration
  local properties, unknown = properties_of(node)
  return {
    name = declaration.name,
    type = node:type().name,
    host = node:host_label(),
    op = node.op,
    properties = properties,
    unknown = unknown,
    options = tables.merge(declaration.opts),
    after = tables.sorted_keys(declaration.after),
  }
end

---@private
---@async
---@param kind "resource"|"stack"
---@param subject table
---@param place string? What stays the same when a host that was unknown gets its name.
function Policies:check(kind, subject, place)
  for _, pack in ipairs(self.packs) do
    for _, rule in ipairs(pack.rules) do
      local known, verdict
      if rule[kind] and (not place or (rule.type or subject.type) == subject.type) then
        known, verdict = outputs.if_known(rule[kind], subject)
        if not known then
          verdict = rule.level == "mandatory" and UNDECIDED or nil
        end
      end
      verdict = verdict or {}
      options.expect("the rule " .. rule.name, "what it returns", verdict, VERDICT)
      for _, message in ipairs(tables.to_list(verdict)) do
        local key = table.concat({ pack.name, rule.name, message, subject.name or "", place }, "\n")
        if not self.reported[key] then
          self.reported[key] = true
          self:add(pack, rule, { message = message, name = subject.name, host = subject.host })
        end
      end
    end
  end
end

---@private
---@param pack moonherd.PolicyPack
---@param rule moonherd.PolicyRule
---@param violation table
function Policies:add(pack, rule, violation)
  violation.pack = pack.name
  violation.version = pack.version
  violation.rule = rule.name
  violation.level = rule.level
  self.mandatory = self.mandatory + (rule.level == "mandatory" and 1 or 0)
  table.insert(self.violations, violation)
  self.events:publish({ type = "stack_violation", violation = violation })
end

---@async
---@param node moonherd.Node
function Policies:check_resource(node)
  if self.packs[1] and node.op ~= "skip" then
    self:check("resource", subject_of(node), node.place)
  end
end

---@async
---@param nodes moonherd.Node[]
function Policies:check_stack(nodes)
  if self.packs[1] then
    local present = tables.filter(nodes, function(node)
      return node.op ~= "skip"
    end)
    self:check("stack", tables.map(present, subject_of))
  end
end

function Policies:enforce()
  if self.mandatory > 0 then
    local msg = "Stopped by " .. text.count(self.mandatory, "mandatory policy violation")
    errors.raise("moonherd/policy-violation", msg, { violations = self.violations })
  end
end

return Policies

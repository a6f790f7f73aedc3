---The `stack` that a `declare` function is given, which collects its declarations.
local engine = require("moonherd.resource")
local errors = require("moonherd.base.errors")
local ignoring = require("moonherd.stack.declare.ignoring")
local options = require("moonherd.schema.options")
local outputs = require("moonherd.stack.declare.output")
local tables = require("moonherd.base.tables")
local values = require("moonherd.stack.declare.values")

---Stands for a declaration in `on` and `after`. Its fields are outputs.
---@class moonherd.StackHandle
---@field [string] moonherd.StackOutput

---@class moonherd.AddOpts
---@field on (moonherd.StackHandle|moonherd.TargetSpec)? Its hosts. Only `std.hosts` does without.
---@field after (moonherd.StackHandle|string)[]? What must be done first, on all of its hosts.
---@field run_as string?
---@field protect boolean? Refuse to delete or replace it, until an update has taken this away.
---@field ignore_changes string[]? Properties, or paths such as "a.b[1]", that keep their old values.
---@field retain_on_delete boolean? Deleting it only forgets it.
---@field delete_before_replace boolean?
---@field aliases string[]? Its earlier names.
---@field external boolean? It must exist, and is only read.

---@class moonherd.Declaration
---@field name string
---@field resource moonherd.Resource
---@field opts moonherd.AddOpts
---@field ignored moonherd.IgnoredPath[]?
---@field nodes moonherd.Node[]? One for each host, once it is planned.
---@field by_place table<string, moonherd.Node>
---@field after table<string, string> What it depends on, by name, and through which properties.
---@field selected boolean? The update may change it.
---@field members moonherd.Declaration[]? If its resource is a group.
---@field group moonherd.Declaration? The one that it is a member of.

---@class moonherd.StackProgram
---@field list moonherd.Declaration[]
---@field by_name table<string, moonherd.Declaration>
---@field by_resource table<moonherd.Resource, moonherd.Declaration[]>
---@field lists table<string|moonherd.StackHandle, moonherd.Declaration[]> For a key that is a list, by name and by handle.
---@field outputs table<string, any>
---@field private closed boolean?
local Program = { __name = "moonherd.StackProgram" }
Program.__index = Program

---@type table<moonherd.StackHandle, moonherd.Declaration>
local declaration_of = setmetatable({}, { __mode = "k" })

local Handle = { __name = "moonherd.StackHandle" }

function Handle:__index(field)
  local declaration = declaration_of[self]
  values.check_field(declaration, field)
  return outputs.new({ declaration }, function(viewpoint)
    return values.of(declaration, field, viewpoint)
  end, field == "by_host" or declaration.resource.type.from_pool)
end

local HANDLE = options.kind("what stack:add gave", function(value)
  return declaration_of[value]
end)
local RESOURCE = options.kind("a resource", engine.is)
local NAME = options.kind("text of 1 to 200 bytes on one line", function(value)
  return type(value) == "string" and #value <= 200 and value:find("^%C+$") and utf8.len(value)
end)

local ADD = {
  on = options.any,
  after = options.list_of(options.either(HANDLE, options.string)),
  run_as = options.string,
  protect = options.boolean,
  ignore_changes = options.list_of(options.string),
  retain_on_delete = options.boolean,
  delete_before_replace = options.boolean,
  aliases = options.list_of(options.string),
  external = options.boolean,
}

Program.NAME = NAME

---@param value any
---@return moonherd.Declaration? declaration nil unless the value is a handle.
function Program.declaration_of(value)
  return declaration_of[value]
end

---Each member of a group is a declaration, such as "conf[1]", and so has entries of its own.
---@param program moonherd.StackProgram
---@param group moonherd.Declaration
---@return moonherd.Declaration[] members
local function add_members(program, group)
  local opts = tables.merge(group.opts)
  opts.aliases = nil
  return tables.map(group.resource.members, function(resource, i)
    local member = declaration_of[program:add(("%s[%d]"):format(group.name, i), resource, opts)]
    member.group = group
    return member
  end)
end

---@param definition moonherd.ResourceType
---@param key any
---@return boolean is_list Whether it names several things. A command's words name only one.
function Program.is_key_list(definition, key)
  return definition.together ~= nil and tables.is_plain(key) and key[1] ~= nil
end

---@param resource moonherd.Resource
---@param key string
---@return moonherd.Resource copy
local function with_key(resource, key)
  local named = { [resource.type.key] = key }
  local copy = tables.merge(resource, { key = key })
  copy.given = type(resource.given) == "table"
      and tables.merge(resource.given --[[@as table]], named)
    or resource.given
  copy.checked = resource.checked and tables.merge(resource.checked, named)
  return setmetatable(copy, getmetatable(resource))
end

---Declares each name in a resource's key as NAME/KEY, so that each is owned and deleted by itself.
---@private
---@param name string
---@param resource moonherd.Resource
---@param keys any[]
---@param opts moonherd.AddOpts
---@return moonherd.StackHandle
function Program:add_each(name, resource, keys, opts)
  local list = {}
  local handle
  for i, key in ipairs(keys) do
    options.expect("stack:add", "each name in a list", key, options.string)
    handle = self:add(name .. "/" .. key, with_key(resource, key), opts)
    list[i] = declaration_of[handle]
    tables.file_under(self.by_resource, resource, list[i])
  end
  self.lists[name] = list
  self.lists[handle] = list
  return handle
end

---Declares a resource, under a name by which the stack remembers it.
---@param name string
---@param resource moonherd.Resource
---@param opts moonherd.AddOpts?
---@return moonherd.StackHandle
function Program:add(name, resource, opts)
  options.expect("stack:add", "the name", name, NAME)
  options.expect("stack:add", "the resource", resource, RESOURCE)
  opts = options.check("stack:add", opts, ADD)
  local is_hosts = resource.type.from_pool
  local on = declaration_of[opts.on]
  if self.closed then
    errors.misuse("stack:add: '%s' is added after declare has returned", name)
  elseif self.by_name[name] or self.lists[name] then
    errors.misuse("stack:add: '%s' is declared twice", name)
  elseif is_hosts and (opts.on or opts.external) then
    errors.misuse("stack:add: '%s' declares hosts, so it takes neither 'on' nor 'external'", name)
  elseif not is_hosts and (not opts.on or on and not on.resource.type.from_pool) then
    errors.misuse("stack:add: '%s' needs 'on', with targets or a std.hosts", name)
  elseif opts.external and (resource.members or not resource.type.read) then
    errors.misuse("stack:add: '%s' cannot be external, as its type reads nothing", name)
  end
  local keys = resource.key or (resource.checked or {})[resource.type.key]
  if Program.is_key_list(resource.type, keys) then
    return self:add_each(name, resource, keys, opts)
  end
  local declaration = { name = name, resource = resource, opts = opts }
  declaration.ignored = opts.ignore_changes and ignoring.parse(resource, opts.ignore_changes)
  declaration.members = resource.members and add_members(self, declaration)
  table.insert(self.list, declaration)
  self.by_name[name] = declaration
  tables.file_under(self.by_resource, resource, declaration)
  local handle = setmetatable({}, Handle)
  declaration_of[handle] = declaration
  return handle
end

---@param program moonherd.StackProgram
---@param names string[]
---@return string[] expanded With the declarations of a list in place of its name.
function Program.expand_names(program, names)
  local expanded = {}
  for _, name in ipairs(names) do
    local list = program.lists[name]
    tables.extend(expanded, list and tables.pluck(list, "name") or { name })
  end
  return expanded
end

---Gives an output of what `fn` makes of plain data that holds several outputs.
---@param inputs table
---@param fn fun(values: table): any
---@return moonherd.StackOutput
function Program:map(inputs, fn) -- luacheck: no self
  return outputs.map(inputs, options.expect("stack:map", "the function", fn, options.func))
end

---@async
---@param declare (async fun(stack: moonherd.StackProgram, params: table): table?)? Without it, it is empty.
---@param params table?
---@return moonherd.StackProgram
function Program.run(declare, params)
  local self = setmetatable({ list = {}, by_name = {}, by_resource = {}, lists = {} }, Program)
  self.outputs = declare and declare(self, params or {}) or {}
  self.closed = true
  if type(self.outputs) ~= "table" or getmetatable(self.outputs) or self.outputs[1] then
    errors.misuse("stack: declare must return nothing, or a table of outputs by name")
  end
  return self
end

return Program

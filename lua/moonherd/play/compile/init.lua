---Turns what the user wrote into blocks and steps, and finds every mistake in it.
local FLUSH = require("moonherd.play.flush")
local Handlers = require("moonherd.play.compile.handlers")
local data = require("moonherd.project.data")
local errors = require("moonherd.base.errors")
local from_ansible = require("moonherd.play.compile.from_ansible")
local jobs = require("moonherd.executor.job")
local options = require("moonherd.schema.options")
local schema = require("moonherd.play.compile.schema")
local scopes = require("moonherd.play.compile.scope")
local tables = require("moonherd.base.tables")
local works = require("moonherd.play.compile.work")

local inherit = scopes.inherit

---A step in its position in a play.
---@class (exact) moonherd.PlayStep: moonherd.PlayWork
---@field id integer
---@field scope moonherd.PlayScope Its own settings, over those that it inherits.
---@field notify string[]
---@field handler moonherd.PlayHandler? The handler that it runs, if that was notified.
---@field flush moonherd.PlayScope? For a handler's step: where the flush stands.
---@field gathers_facts boolean?
---@field uncounted boolean? It is left out of the recap unless it fails.

---A role as made of one set of parameters.
---@alias moonherd.RoleInstance { params: table, role: moonherd.Role }

---@class moonherd.PlayCompiler
---@field strategy string?
---@field handlers moonherd.PlayHandlers
---@field unchanged moonherd.Seen Its steps' resources. One that a host skips counts as unchanged.
---@field watched_early table<moonherd.Resource, string> Where each is watched before any step has it.
---@field roles table<string, moonherd.RoleInstance[]> By role and fingerprint of the parameters.
---@field flushes { block: moonherd.PlayBlock, scope: moonherd.PlayScope }[] Yet to be filled.
---@field notifications { name: string, path: string, step: moonherd.PlayStep }[] Yet to be checked.
---@field last_id integer
local Compiler = {}
Compiler.__index = Compiler

---@param resource moonherd.Resource
---@param path string
function Compiler:note_resource(resource, path)
  if self.watched_early[resource] then
    errors.misuse("%s: it watches %s, which comes after it", self.watched_early[resource], resource)
  end
  for _, watched in ipairs(resource.checked and resource.checked.watch or {}) do
    self.watched_early[watched] = self.unchanged[watched] == nil and path or nil
  end
  self.unchanged[resource] = false
end

---@param step moonherd.PlayStep
---@param path string
function Compiler:check_step(step, path)
  if step.scope.run_once and self.strategy == "free" then
    local msg = "%s: run_once needs the strategy 'linear', where hosts wait for each other"
    errors.misuse(msg, path)
  end
  jobs.environment(step.scope.env_vars or {})
  for _, resource in ipairs(step.kind == "resources" and step.body or {}) do
    self:note_resource(resource, path)
  end
  for _, name in ipairs(step.notify) do
    table.insert(self.notifications, { name = name, path = path, step = step })
  end
end

---@param work moonherd.PlayWork
---@param outer moonherd.PlayScope
---@param path string
---@return moonherd.PlayStep
function Compiler:step(work, outer, path)
  self.last_id = self.last_id + 1
  ---@type moonherd.PlayStep
  local step = {
    id = self.last_id,
    name = outer.role and ("%s : %s"):format(outer.role, work.name) or work.name,
    kind = work.kind,
    body = work.body,
    spec = work.spec,
    file = work.file,
    line = work.line,
    scope = inherit(outer, work.spec),
    notify = tables.to_list(work.spec.notify),
  }
  works.call_at(step, self.check_step, self, step, path)
  return step
end

local FINGERPRINT_DEPTH = 4

---Equal data has equal fingerprints, and other data seldom does.
---@param value any
---@param depth integer
---@return string
local function fingerprint(value, depth)
  if not tables.is_plain(value) then
    return tostring(type(value) == "number" and value + 0.0 or value)
  end
  local parts = {}
  for key, item in pairs(depth > 0 and value or {}) do
    parts[#parts + 1] = tostring(key) .. "=" .. fingerprint(item, depth - 1)
  end
  table.sort(parts)
  return table.concat(parts, ",")
end

---@param use table Already checked.
---@param path string
---@return moonherd.RoleInstance
---@return boolean is_new
function Compiler:instantiate(use, path)
  local params = use.params or {}
  local key = ("%p %s"):format(use.role, fingerprint(params, FINGERPRINT_DEPTH))
  for _, instance in ipairs(self.roles[key] or {}) do
    if data.equal(instance.params, params) then
      return instance, false
    end
  end
  local role = type(use.role) == "function" and use.role(params) or use.role
  options.expect(path, "the role", role, options.table)
  options.check(path .. ", the role", role, schema.ROLE)
  if use.params and type(use.role) ~= "function" then
    errors.misuse("%s: to take params, a role's module must return a function", path)
  end
  local instance = { params = params, role = role }
  tables.file_under(self.roles, key, instance)
  return instance, true
end

---@param use table
---@param outer moonherd.PlayScope
---@param path string
---@return moonherd.PlayBlock
function Compiler:role(use, outer, path)
  local instance, is_new = self:instantiate(options.check(path, use, schema.ROLE_USE), path)
  local role = instance.role
  local scope = inherit(outer, use)
  scope.file, scope.line = scopes.origin(use.role, outer)
  local needed = self:role_list(role.roles, scope, path .. ".")

  scope = tables.merge(scope, { role = role.name })
  local may_repeat = use.allow_duplicates or role.allow_duplicates
  scope.role_use = not may_repeat and { instance = instance } or nil
  if is_new then
    -- Its handlers get its settings, but not its conditions or tags: being notified decides.
    local handler_scope = scopes.outermost(scope.file, scope.line)
    handler_scope.role = role.name
    for key in pairs(schema.SETTINGS) do
      handler_scope[key] = scope[key]
    end
    self.handlers:add(role.handlers, handler_scope, path .. ".")
  end
  return { tasks = tables.extend(needed, self:list(role.tasks, scope, path .. ".tasks")) }
end

---@param list table?
---@param scope moonherd.PlayScope
---@param path string
---@return moonherd.PlayNode[]
function Compiler:role_list(list, scope, path)
  return tables.map(list or {}, function(use, i)
    local given = type(use) == "table" and use.role and use or { role = use }
    return use and self:role(given, scope, ("%sroles[%d]"):format(path, i)) or { tasks = {} }
  end)
end

---The handlers are filled in by `finish`, when all are known.
---@param scope moonherd.PlayScope
---@return moonherd.PlayBlock
function Compiler:flush(scope)
  local block = { tasks = {} }
  table.insert(self.flushes, { block = block, scope = scope })
  return block
end

---@param item any
---@param outer moonherd.PlayScope
---@param path string
---@return moonherd.PlayNode
function Compiler:node(item, outer, path)
  local plain = type(item) == "table" and not getmetatable(item)
  if item == FLUSH then
    return self:flush(outer)
  elseif plain and item[1] == FLUSH then
    local spec = tables.merge(item)
    spec[1] = nil
    options.check(
      path,
      spec,
      { name = options.string, when = schema.SETTINGS.when, tags = schema.SETTINGS.tags }
    )
    return self:flush(inherit(outer, spec))
  elseif plain and item.role then
    return self:role(item, outer, path)
  elseif not (plain and item[1] == nil and (item.block or item.rescue or item.always)) then
    return self:step(works.read(item, schema.STEP, outer, path), outer, path)
  end
  from_ansible(path, item)
  options.expect(path, "block", options.check(path, item, schema.BLOCK).block, options.table)
  local scope = inherit(outer, item)
  return {
    tasks = self:list(item.block, scope, path .. ".block"),
    rescue = self:list(item.rescue, scope, path .. ".rescue"),
    always = self:list(item.always, tables.merge(scope, { in_always = true }), path .. ".always"),
  }
end

---@param items table?
---@param scope moonherd.PlayScope
---@param path string
---@return moonherd.PlayNode[]
function Compiler:list(items, scope, path)
  local nodes = {}
  for i, item in ipairs(items or {}) do
    if item then
      nodes[#nodes + 1] = self:node(item, scope, ("%s[%d]"):format(path, i))
    end
  end
  return nodes
end

---Gives each flush a step for every handler, and checks what is notified.
function Compiler:finish()
  for _, flush in ipairs(self.flushes) do
    local around = flush.scope
    local position = { in_always = around.in_always, added = around.added }
    flush.block.tasks = tables.map(self.handlers.list, function(handler)
      local step = self:step(handler.work, tables.merge(handler.scope, position), handler.path)
      step.handler = handler
      step.flush = around
      return step
    end)
  end
  local handlers = self.handlers
  for _, it in ipairs(self.notifications) do
    works.call_at(it.step, handlers.notified_by, handlers, it.name, it.path, it.step.handler)
  end
  self.flushes = {}
  self.notifications = {}
  self.watched_early = {}
end

---@param spec moonherd.PlaySpec Already checked.
---@param setup moonherd.StepSpec? The step that gathers facts.
---@return moonherd.PlayCompiler
---@return moonherd.PlayBlock root
function Compiler.compile(spec, setup)
  local self = setmetatable({
    strategy = spec.strategy,
    handlers = Handlers.new(),
    unchanged = {},
    watched_early = {},
    roles = {},
    flushes = {},
    notifications = {},
    last_id = 0,
  }, Compiler)
  local file, line = errors.caller()
  local outermost = scopes.outermost(file or "?", line or 1)
  local scope = inherit(outermost, spec)
  local implicit = tables.merge(scope, { implicit = true, in_always = spec.force_handlers })

  ---@param nodes moonherd.PlayNode[]
  local function then_flush(nodes)
    local flush = self:flush(implicit)
    if spec.force_handlers then
      return { tasks = nodes, always = { flush } }
    end
    return { tasks = { { tasks = nodes }, flush } }
  end
  local root = {
    setup = self:list({ setup }, outermost, "play: facts"),
    tasks = {
      then_flush(self:list(spec.pre_tasks, scope, "play: pre_tasks")),
      then_flush(
        tables.extend(
          self:role_list(spec.roles, scope, "play: "),
          self:list(spec.tasks, scope, "play: tasks")
        )
      ),
      then_flush(self:list(spec.post_tasks, scope, "play: post_tasks")),
    },
  }
  self.handlers:add(spec.handlers, scope, "play: ")
  self:finish()
  return self, root
end

return Compiler

---Turns what the user wrote into blocks and steps, and finds every mistake in it.
local FLUSH = require("moonherd.play.flush")
local Handlers = require("moonherd.play.compile.handlers")
local check_step = require("moonherd.play.compile.step_spec")
local data = require("moonherd.project.data")
local errors = require("moonherd.base.errors")
local from_ansible = require("moonherd.play.compile.from_ansible")
local jobs = require("moonherd.executor.job")
local options = require("moonherd.schema.options")
local schema = require("moonherd.play.compile.schema")
local scopes = require("moonherd.play.compile.scope")
local tables = require("moonherd.base.tables")

local inherit = scopes.inherit

---@class moonherd.PlayStep: moonherd.StepSpec, moonherd.StepScope
---@field id integer
---@field name string
---@field kind "command"|"resources"|"function"
---@field body any
---@field scope moonherd.StepScope
---@field handler table? The handler that it runs, if that was notified.
---@field flush moonherd.StepScope? For a handler's step: where the flush stands.
---@field uncounted boolean? It is left out of the recap unless it fails.
---@field [string] any

---@class moonherd.PlayCompiler
---@field strategy string?
---@field handlers moonherd.PlayHandlers
---@field unchanged moonherd.Seen The resources of its steps, since one that is left out changes nothing.
---@field awaited table<moonherd.Resource, string> Where each is watched, before any step has it.
---@field roles table<string, { params: table, role: moonherd.Role }[]> By a sketch of each use.
---@field flushes { block: moonherd.PlayBlock, scope: moonherd.StepScope }[]
---@field notices { name: string, place: string, handler: table? }[]
---@field last_id integer
local Compiler = {}
Compiler.__index = Compiler

---@param resource moonherd.Resource
---@param place string
function Compiler:note_resource(resource, place)
  if self.awaited[resource] then
    errors.misuse("%s: it watches %s, which comes after it", self.awaited[resource], resource)
  end
  for _, watched in ipairs(resource.checked and resource.checked.watch or {}) do
    self.awaited[watched] = self.unchanged[watched] == nil and place or nil
  end
  self.unchanged[resource] = false
end

---@param spec table
---@param outer moonherd.StepScope
---@param place string
---@param handler table?
---@return moonherd.PlayStep
function Compiler:step(spec, outer, place, handler)
  local scope = inherit(outer, spec)
  self.last_id = self.last_id + 1
  local step = tables.merge(spec, scope, { id = self.last_id, scope = scope, handler = handler })
  step.name = scope.role and ("%s : %s"):format(scope.role, spec.name) or spec.name
  step.notify = tables.to_list(spec.notify)
  if step.run_once and self.strategy == "free" then
    errors.misuse(
      "%s: run_once needs the strategy 'linear', where hosts wait for each other",
      place
    )
  end
  jobs.environment(step.env_vars or {})
  for _, resource in ipairs(step.kind == "resources" and step.body or {}) do
    self:note_resource(resource, place)
  end
  for _, name in ipairs(step.notify) do
    table.insert(self.notices, { name = name, place = place, handler = handler })
  end
  return step
end

local SKETCH_DEPTH = 4

---Equal data has equal sketches, and other data seldom does.
---@param value any
---@param depth integer
---@return string
local function sketch(value, depth)
  if not tables.is_plain(value) then
    return tostring(type(value) == "number" and value + 0.0 or value)
  end
  local parts = {}
  for key, item in pairs(depth > 0 and value or {}) do
    parts[#parts + 1] = tostring(key) .. "=" .. sketch(item, depth - 1)
  end
  table.sort(parts)
  return table.concat(parts, ",")
end

---@param use table
---@param outer moonherd.StepScope
---@param place string
---@return moonherd.PlayBlock
function Compiler:role(use, outer, place)
  options.check(place, use, schema.ROLE_USE)
  local params = use.params or {}
  local likeness = ("%p %s"):format(use.role, sketch(params, SKETCH_DEPTH))
  local variant = tables.find(self.roles[likeness] or {}, function(it)
    return data.equal(it.params, params)
  end)
  local is_new = not variant
  if not variant then
    local role = type(use.role) == "function" and use.role(params) or use.role
    options.check(
      place .. ", the role",
      options.expect(place, "the role", role, options.table),
      schema.ROLE
    )
    if use.params and type(use.role) ~= "function" then
      errors.misuse("%s: to take params, a role's module must return a function", place)
    end
    variant = { params = params, role = role }
    tables.file_under(self.roles, likeness, variant)
  end

  local role, scope = variant.role, inherit(outer, use)
  local needed = self:role_list(role.roles, scope, place .. ".")
  scope = tables.merge(scope, { role = role.name })
  scope.once = not (use.allow_duplicates or role.allow_duplicates) and { role = variant } or nil
  if is_new then
    local kept = { role = role.name } -- Not `conditions` or `tag_set`: a notice decides.
    for key in pairs(schema.SETTINGS) do
      kept[key] = scope[key]
    end
    self.handlers:add(role.handlers, tables.merge(scopes.OUTERMOST, kept), place .. ".")
  end
  return { tasks = tables.extend(needed, self:list(role.tasks, scope, place .. ".tasks")) }
end

---@param list table?
---@param scope moonherd.StepScope
---@param place string
---@return moonherd.PlayNode[]
function Compiler:role_list(list, scope, place)
  return tables.map(list or {}, function(use, i)
    local given = type(use) == "table" and use.role and use or { role = use }
    return use and self:role(given, scope, ("%sroles[%d]"):format(place, i)) or { tasks = {} }
  end)
end

---The handlers are filled in by `finish`, when all are known.
---@param scope moonherd.StepScope
---@return moonherd.PlayBlock
function Compiler:flush(scope)
  local block = { tasks = {} }
  table.insert(self.flushes, { block = block, scope = scope })
  return block
end

---@param item any
---@param outer moonherd.StepScope
---@param place string
---@return moonherd.PlayNode
function Compiler:node(item, outer, place)
  local plain = type(item) == "table" and not getmetatable(item)
  if item == FLUSH then
    return self:flush(outer)
  elseif plain and item[1] == FLUSH then
    local spec = tables.merge(item)
    spec[1] = nil
    options.check(
      place,
      spec,
      { name = options.string, when = schema.SETTINGS.when, tags = schema.SETTINGS.tags }
    )
    return self:flush(inherit(outer, spec))
  elseif plain and item.role then
    return self:role(item, outer, place)
  elseif not (plain and item[1] == nil and (item.block or item.rescue or item.always)) then
    return self:step(check_step(item, schema.STEP, place), outer, place)
  end
  from_ansible(place, item)
  options.expect(place, "block", options.check(place, item, schema.BLOCK).block, options.table)
  local scope = inherit(outer, item, { guarded = item.always and true })
  return {
    tasks = self:list(item.block, scope, place .. ".block"),
    rescue = self:list(item.rescue, scope, place .. ".rescue"),
    always = self:list(item.always, tables.merge(scope, { in_always = true }), place .. ".always"),
  }
end

---@param items table?
---@param scope moonherd.StepScope
---@param place string
---@return moonherd.PlayNode[]
function Compiler:list(items, scope, place)
  local nodes = {}
  for i, item in ipairs(items or {}) do
    nodes[#nodes + 1] = item and self:node(item, scope, ("%s[%d]"):format(place, i)) or nil
  end
  return nodes
end

---Gives each flush a step for every handler, and checks what is notified.
function Compiler:finish()
  for _, flush in ipairs(self.flushes) do
    local where = flush.scope
    flush.block.tasks = tables.map(self.handlers.list, function(handler)
      local changes = { in_always = where.in_always, guarded = where.guarded, added = where.added }
      local step =
        self:step(handler.spec, tables.merge(handler.scope, changes), handler.place, handler)
      step.flush = where
      return step
    end)
  end
  for _, notice in ipairs(self.notices) do
    self.handlers:notified_by(notice.name, notice.place, notice.handler)
  end
  self.flushes, self.notices, self.awaited = {}, {}, {}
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
    awaited = {},
    roles = {},
    flushes = {},
    notices = {},
    last_id = 0,
  }, Compiler)
  local scope = inherit(scopes.OUTERMOST, spec)
  local always = tables.merge(scope, { implicit = true, in_always = spec.force_handlers })

  ---@param nodes moonherd.PlayNode[]
  local function then_flush(nodes)
    local flush = self:flush(always)
    return spec.force_handlers and { tasks = nodes, always = { flush } }
      or { tasks = { { tasks = nodes }, flush } }
  end
  local root = {
    setup = self:list({ setup }, scopes.OUTERMOST, "play: facts"),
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

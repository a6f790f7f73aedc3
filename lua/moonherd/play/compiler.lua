---Turns what the user wrote into blocks and steps, and finds every mistake in it.
local FLUSH = require("moonherd.play.flush")
local check_step = require("moonherd.play.step_spec")
local errors = require("moonherd.base.errors")
local jobs = require("moonherd.executor.job")
local options = require("moonherd.base.options")
local schema = require("moonherd.play.schema")
local suggest = require("moonherd.base.suggest")
local tables = require("moonherd.base.tables")

---What a step has from the blocks and roles around it.
---@class moonherd.StepScope: moonherd.StepSettings
---@field conditions (boolean|moonherd.StepFunction)[]
---@field tag_set table<string, true>
---@field once { role: table }? The use of a role that runs only once on a host.
---@field role string?
---@field depth integer
---@field in_always boolean?
---@field guarded boolean? A block around it has an `always`.
---@field added boolean? It was added while the play ran.
---@field implicit boolean? A flush that the user did not write, which no tag leaves out.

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
---@field handlers { spec: table, scope: moonherd.StepScope, place: string }[]
---@field listeners table<string, table[]> Handlers by the names that notify them.
---@field roles table<any, { params: table, role: moonherd.Role }[]>
---@field flushes { block: moonherd.PlayBlock, scope: moonherd.StepScope }[]
---@field notices { name: string, place: string, handler: table? }[]
---@field last_id integer
local Compiler = {}
Compiler.__index = Compiler

local DEPTH_MAX = 100

---@param value (string|string[])?
---@return string[]
local function names(value)
  return type(value) == "table" and value or { value }
end

---@param outer moonherd.StepScope
---@param spec table
---@param changes table?
---@return moonherd.StepScope
local function inherit(outer, spec, changes)
  local scope = tables.merge(outer, changes)
  for key in pairs(schema.SETTINGS) do
    if spec[key] ~= nil then
      scope[key] = spec[key]
    end
  end
  scope.conditions = tables.extend(tables.merge(outer.conditions), { spec.when })
  scope.tag_set = tables.merge(outer.tag_set, tables.set(names(spec.tags)))
  scope.env_vars = spec.env_vars and tables.merge(outer.env_vars, spec.env_vars) or outer.env_vars
  scope.depth = outer.depth + 1
  if scope.depth > DEPTH_MAX then
    errors.misuse("play: blocks and roles are nested more than %d deep", DEPTH_MAX)
  end
  return scope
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
  step.notify = names(spec.notify)
  if step.run_once and self.strategy == "free" then
    errors.misuse(
      "%s: run_once needs the strategy 'linear', where hosts wait for each other",
      place
    )
  end
  jobs.environment(step.env_vars or {})
  for _, name in ipairs(step.notify) do
    table.insert(self.notices, { name = name, place = place, handler = handler })
  end
  return step
end

---@param list table?
---@param scope moonherd.StepScope
---@param place string
function Compiler:add_handlers(list, scope, place)
  local seen = {}
  for i, item in ipairs(list or {}) do
    local at = ("%shandlers[%d]"):format(place, i)
    local spec = check_step(item, schema.HANDLER, at)
    local handler = { spec = spec, scope = scope, place = at, rank = #self.handlers + 1 }
    if seen[spec.name] then
      errors.misuse("%s: there is already a handler named '%s'", at, spec.name)
    end
    seen[spec.name], self.handlers[handler.rank] = true, handler
    for name in pairs(tables.set(tables.extend({ spec.name }, names(spec.listen)))) do
      self.listeners[name] = tables.extend(self.listeners[name] or {}, { handler })
    end
  end
end

---@param a any
---@param b any
---@return boolean
local function same_data(a, b)
  if a == b or type(a) ~= "table" or type(b) ~= "table" or getmetatable(a) or getmetatable(b) then
    return a == b
  end
  for key in pairs(tables.merge(a, b)) do
    if not same_data(a[key], b[key]) then
      return false
    end
  end
  return true
end

---@param use table
---@param outer moonherd.StepScope
---@param place string
---@return moonherd.PlayBlock
function Compiler:role(use, outer, place)
  options.check(place, use, schema.ROLE_USE)
  local variants, params = self.roles[use.role] or {}, use.params or {}
  local variant = tables.filter(variants, function(it)
    return same_data(it.params, params)
  end)[1]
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
    self.roles[use.role] = tables.extend(variants, { variant })
  end

  local role, scope = variant.role, inherit(outer, use)
  local needed = self:role_list(role.roles, scope, place .. ".")
  scope = tables.merge(scope, { role = role.name })
  scope.once = not (use.allow_duplicates or role.allow_duplicates) and { role = variant } or nil
  if is_new then
    local plain = { conditions = {}, tag_set = {}, depth = 0, role = role.name }
    self:add_handlers(
      role.handlers,
      tables.merge(plain, { run_as = scope.run_as, env_vars = scope.env_vars }),
      place .. "."
    )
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

---@param name string
---@param place string
---@return table[] handlers
function Compiler:listeners_of(name, place)
  if not self.listeners[name] then
    errors.misuse(
      "%s: there is no handler '%s'.%s",
      place,
      name,
      suggest.hint(name, self.listeners)
    )
  end
  return self.listeners[name]
end

---Gives each flush a step for every handler, and checks what is notified.
function Compiler:finish()
  for _, flush in ipairs(self.flushes) do
    local where = flush.scope
    flush.block.tasks = tables.map(self.handlers, function(handler)
      local changes = { in_always = where.in_always, guarded = where.guarded, added = where.added }
      local step =
        self:step(handler.spec, tables.merge(handler.scope, changes), handler.place, handler)
      step.flush = where
      return step
    end)
  end
  for _, notice in ipairs(self.notices) do
    for _, handler in ipairs(self:listeners_of(notice.name, notice.place)) do
      if notice.handler and handler.rank <= notice.handler.rank then
        errors.misuse("%s: a handler can only notify those declared after it", notice.place)
      end
    end
  end
  self.flushes, self.notices = {}, {}
end

---@param spec moonherd.PlaySpec Already checked.
---@param setup moonherd.StepSpec? The step that gathers facts.
---@return moonherd.PlayCompiler
---@return moonherd.PlayBlock root
function Compiler.compile(spec, setup)
  local self = setmetatable({
    strategy = spec.strategy,
    handlers = {},
    listeners = {},
    roles = {},
    flushes = {},
    notices = {},
    last_id = 0,
  }, Compiler)
  local outermost = { conditions = {}, tag_set = {}, depth = 0 }
  local scope = inherit(outermost, spec)
  local always = tables.merge(scope, { implicit = true, in_always = spec.force_handlers })

  ---@param nodes moonherd.PlayNode[]
  local function then_flush(nodes)
    local flush = self:flush(always)
    return spec.force_handlers and { tasks = nodes, always = { flush } }
      or { tasks = { { tasks = nodes }, flush } }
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
  self:add_handlers(spec.handlers, scope, "play: ")
  self:finish()
  return self, root
end

return Compiler

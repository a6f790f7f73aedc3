---A play's handlers, and the names that notify them.
local check_step = require("moonherd.play.compile.step_spec")
local errors = require("moonherd.base.errors")
local schema = require("moonherd.play.compile.schema")
local suggest = require("moonherd.base.suggest")
local tables = require("moonherd.base.tables")

---@class moonherd.PlayHandler
---@field spec table
---@field scope moonherd.StepScope
---@field place string
---@field rank integer

---@class moonherd.PlayHandlers
---@field list moonherd.PlayHandler[] In the order in which they run.
---@field private listeners table<string, moonherd.PlayHandler[]>
local Handlers = {}
Handlers.__index = Handlers

---@return moonherd.PlayHandlers
function Handlers.new()
  return setmetatable({ list = {}, listeners = {} }, Handlers)
end

---@param items table?
---@param scope moonherd.StepScope
---@param place string
function Handlers:add(items, scope, place)
  local seen = {}
  for i, item in ipairs(items or {}) do
    local at = ("%shandlers[%d]"):format(place, i)
    local spec = item and check_step(item, schema.HANDLER, at)
    if spec and seen[spec.name] then
      errors.misuse("%s: there is already a handler named '%s'", at, spec.name)
    elseif spec then
      local handler = { spec = spec, scope = scope, place = at, rank = #self.list + 1 }
      seen[spec.name], self.list[handler.rank] = true, handler
      for name in pairs(tables.set(tables.extend({ spec.name }, tables.to_list(spec.listen)))) do
        tables.file_under(self.listeners, name, handler)
      end
    end
  end
end

---@param name string
---@param place string
---@param notifier moonherd.PlayHandler? The handler that notifies, if it is one.
---@return moonherd.PlayHandler[]
function Handlers:notified_by(name, place, notifier)
  local listeners = self.listeners[name]
  if not listeners then
    local hint = suggest.hint(name, self.listeners)
    errors.misuse("%s: there is no handler '%s'.%s", place, name, hint)
  elseif notifier and listeners[1].rank <= notifier.rank then
    errors.misuse("%s: a handler can only notify those declared after it", place)
  end
  return listeners
end

return Handlers

---A play's handlers, and the names that notify them.
local errors = require("moonherd.base.errors")
local schema = require("moonherd.play.compile.schema")
local suggest = require("moonherd.base.suggest")
local tables = require("moonherd.base.tables")
local works = require("moonherd.play.compile.work")

---@class moonherd.PlayHandler
---@field work moonherd.PlayWork
---@field scope moonherd.PlayScope
---@field path string
---@field rank integer Its position in the order in which they run.
---@field added boolean? It came with a role that was added while the play ran.

---@class moonherd.PlayHandlers
---@field list moonherd.PlayHandler[] In the order in which they were declared.
---@field private first_rank integer
---@field private listeners table<string, moonherd.PlayHandler[]>
local Handlers = {}
Handlers.__index = Handlers

---@return moonherd.PlayHandlers
function Handlers.new()
  return setmetatable({ list = {}, listeners = {}, first_rank = 1 }, Handlers)
end

---A role's handlers run before the play's, and so do those that are added to the copy.
---@return moonherd.PlayHandlers
function Handlers:copy()
  local listeners = {}
  for topic, handlers in pairs(self.listeners) do
    listeners[topic] = tables.merge(handlers)
  end
  local copy = { list = tables.merge(self.list), listeners = listeners }
  copy.first_rank = math.mininteger
  return setmetatable(copy, Handlers)
end

---@param items table?
---@param scope moonherd.PlayScope
---@param path string
function Handlers:add(items, scope, path)
  local names = {}
  for i, item in ipairs(items or {}) do
    if item then
      local own_path = ("%shandlers[%d]"):format(path, i)
      local work = works.read(item, schema.HANDLER, scope, own_path)
      if names[work.name] then
        errors.misuse("%s: there is already a handler named '%s'", own_path, work.name)
      end
      names[work.name] = true
      local rank = self.first_rank + #self.list
      local handler = { work = work, scope = scope, path = own_path, rank = rank, added = rank < 0 }
      table.insert(self.list, handler)
      local topics = tables.extend({ work.name }, tables.to_list(work.spec.listen))
      for topic in pairs(tables.set(topics)) do
        tables.file_under(self.listeners, topic, handler)
      end
    end
  end
end

---@param name string
---@param path string
---@param notifier moonherd.PlayHandler? The handler that notifies, if it is one.
---@return moonherd.PlayHandler[]
function Handlers:notified_by(name, path, notifier)
  local listeners = self.listeners[name]
  if not listeners then
    local hint = suggest.hint(name, self.listeners)
    errors.misuse("%s: there is no handler '%s'.%s", path, name, hint)
  elseif notifier and listeners[1].rank <= notifier.rank then
    errors.misuse("%s: a handler can only notify those declared after it", path)
  end
  return listeners
end

return Handlers

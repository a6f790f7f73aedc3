---The handlers that one host owes, kept so that the next run makes up for any that this one does not
---get to. A record names the host, what changed and the handler. It does not name the play or a line,
---since those change when a failure is mended.
local files = require("moonherd.base.files")
local records = require("moonherd.resource.owed.records")
local tables = require("moonherd.base.tables")

---@class moonherd.OwedHandlers
---@field private host moonherd.PlayHost
---@field private subscribers table<moonherd.PlayHandler, moonherd.ChangeSubscriber> Records on targets.
---@field private entries table<moonherd.PlayHandler, table<string, true>> Records in the ledger.
local OwedHandlers = {}
OwedHandlers.__index = OwedHandlers

local NONE = {}

---@param host moonherd.PlayHost
---@return moonherd.OwedHandlers
function OwedHandlers.new(host)
  return setmetatable({ host = host, subscribers = {}, entries = {} }, OwedHandlers)
end

---@param work moonherd.PlayWork
---@param role string?
---@return string label Unlike its name, it has no line in it.
local function label_of(work, role)
  local is_nameless = work.kind == "function" and not work.spec.name
  return ("%s\0%s"):format(role or "", is_nameless and files.basename(work.file) or work.name)
end

---@private
---@param step moonherd.PlayStep
---@param handler moonherd.PlayHandler
---@return string
function OwedHandlers:entry_name(step, handler)
  local target = self.host.target
  local notifier = step.handler and step or step.scope.added_by or step
  return records.name(
    ("%s %s %s"):format(target.safe_name, target.host, target.port),
    label_of(notifier, notifier.scope.role),
    label_of(handler.work, handler.scope.role)
  )
end

---@private
---@param handler moonherd.PlayHandler
---@return table<string, true>
function OwedHandlers:entries_of(handler)
  self.entries[handler] = self.entries[handler] or {}
  return self.entries[handler]
end

---@param step moonherd.PlayStep
---@return moonherd.ChangeSubscriber[] subscribers For which its resources leave records on the target.
function OwedHandlers:subscribers_to(step)
  local only_changes_notify = step.spec.changed_when == nil and not step.handler
  local handlers = only_changes_notify and self.host:handlers_for(step.notify) or NONE
  return tables.map(handlers, function(handler)
    local label = label_of(handler.work, handler.scope.role)
    self.subscribers[handler] = self.subscribers[handler]
      or records.subscriber(("%s\0handler\0%s"):format(self.host.target.safe_name, label))
    return self.subscribers[handler]
  end)
end

---@param step moonherd.PlayStep
---@return boolean probes The next run is sure to find its records on the target.
local function always_probes(step)
  local scope = step.scope
  local is_conditional = scope.conditions[1] ~= nil or scope.added_by or step.handler
  return step.kind == "resources" and step.spec.changed_when == nil and not is_conditional
end

---Records in the ledger that the step notifies those handlers, or is about to.
---@param step moonherd.PlayStep
---@param handlers moonherd.PlayHandler[]
---@return table<string, moonherd.PlayHandler> written The records that are new.
function OwedHandlers:record(step, handlers)
  local written = {}
  local ledger = self.host.play.ledger
  for _, handler in ipairs(always_probes(step) and NONE or handlers) do
    local name = self:entry_name(step, handler)
    if ledger:claim(name) then
      self:make_up_for(handler)
    elseif not self:entries_of(handler)[name] then
      ledger:write(name)
      written[name] = handler
    end
    self:entries_of(handler)[name] = true
  end
  return written
end

---@param written table<string, moonherd.PlayHandler> From `record`, for a step that changed nothing.
function OwedHandlers:withdraw(written)
  for name, handler in pairs(written) do
    self.entries[handler][name] = nil
    self.host.play.ledger:remove(name)
  end
end

---@private
---@param handler moonherd.PlayHandler
function OwedHandlers:make_up_for(handler)
  local host = self.host
  if not host.notified[handler] then
    local msg = "%s owes the handler '%s' since an earlier run"
    host.play.runtime.events:log("warn", msg:format(host.target.safe_name, handler.work.name))
  end
  host.notified[handler] = true
end

---Notifies the handlers that earlier runs left owed.
---@param steps moonherd.PlayStep[] Those that come before the flush, whether they have run or not.
function OwedHandlers:recall(steps)
  for handler, subscriber in pairs(self.subscribers) do
    if next(subscriber.owed) then
      subscriber.owed = {}
      self:make_up_for(handler)
    end
  end
  local ledger = self.host.play.ledger
  for _, step in ipairs(ledger:has_earlier() and steps or NONE) do
    for _, handler in ipairs(self.host.compiler.handlers.list) do
      local name = self:entry_name(step, handler)
      if ledger:claim(name) then
        self:entries_of(handler)[name] = true
        self:make_up_for(handler)
      end
    end
  end
end

---Removes the records of a handler that has had its turn.
---@async
---@param handler moonherd.PlayHandler
function OwedHandlers:settle(handler)
  for name in pairs(self:entries_of(handler)) do
    self.host.play.ledger:remove(name)
  end
  self.entries[handler] = nil
  if self.subscribers[handler] and not self.host.play.runtime:is_noop() then
    records.settle(self.subscribers[handler])
  end
end

return OwedHandlers

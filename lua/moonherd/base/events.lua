---Everything that is shown, logged or traced is published here; nothing else prints.
local tables = require("moonherd.base.tables")

---@class moonherd.Event
---@field type string
---@field time number Seconds since 1970.
---@field id integer? On the events that start and finish a plan, a step or the like.
---@field parent integer? The `id` of what it happened within.
---@field play integer? The `id` of the play that it happened within.
---@field quiet boolean? Whether it happened under `without_default_logging`.
---@field [string] any

---@alias moonherd.Subscriber fun(event: moonherd.Event)
---@alias moonherd.LogLevel "trace"|"debug"|"info"|"warn"|"error"|"fatal"

---@class moonherd.Events
---@field private stamp fun(event: table)
---@field private subscriptions { notify: moonherd.Subscriber, types: table?, except: table? }[]
---@field private last_id integer
local Events = {}
Events.__index = Events

---@param stamp fun(event: table) Adds the time, and what only the publishing fiber knows.
---@return moonherd.Events
function Events.new(stamp)
  return setmetatable({ stamp = stamp, subscriptions = {}, last_id = 0 }, Events)
end

---@return integer
function Events:next_id()
  self.last_id = self.last_id + 1
  return self.last_id
end

---@param notify moonherd.Subscriber
---@param types string[]? All, if nil.
function Events:subscribe(notify, types)
  -- A new list each time, so that a delivery in progress is not disturbed.
  self.subscriptions = tables.merge(self.subscriptions)
  table.insert(self.subscriptions, { notify = notify, types = types and tables.set(types) })
end

---@param notify moonherd.Subscriber
---@param types string[]? All, if nil.
function Events:unsubscribe(notify, types)
  self.subscriptions = tables.filter(self.subscriptions, function(subscription)
    if subscription.notify ~= notify then
      return true
    end
    subscription.except = tables.merge(subscription.except, tables.set(types or {}))
    return types ~= nil
  end)
end

---Calls the subscribers, in order. One that raises is dropped, since a broken display must not
---fail work on a host.
---@param event table
function Events:publish(event)
  self.stamp(event)
  local kind = event.type
  for _, it in ipairs(self.subscriptions) do
    if (not it.types or it.types[kind]) and not (it.except and it.except[kind]) then
      local ok, err = pcall(it.notify, event)
      if not ok then
        self:unsubscribe(it.notify)
        self:log("warn", ("A subscriber failed on '%s' and was dropped: %s"):format(kind, err))
      end
    end
  end
end

---@param level moonherd.LogLevel
---@param message string
function Events:log(level, message)
  self:publish({ type = "log", level = level, message = message })
end

return Events

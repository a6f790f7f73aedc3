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
---@field private subscriptions { notify: moonherd.Subscriber, types: table?, except: table }[]
---@field private audiences table<string, moonherd.Subscriber[]>
---@field private last_id integer
local Events = {}
Events.__index = Events

---@param stamp fun(event: table) Adds the time, and what only the publishing fiber knows.
---@return moonherd.Events
function Events.new(stamp)
  return setmetatable({ stamp = stamp, subscriptions = {}, audiences = {}, last_id = 0 }, Events)
end

---@return integer
function Events:next_id()
  self.last_id = self.last_id + 1
  return self.last_id
end

---@param notify moonherd.Subscriber
---@param types string[]? All, if nil.
function Events:subscribe(notify, types)
  table.insert(
    self.subscriptions,
    { notify = notify, types = types and tables.set(types), except = {} }
  )
  self.audiences = {}
end

---@param notify moonherd.Subscriber
---@param types string[]? All, if nil.
function Events:unsubscribe(notify, types)
  self.subscriptions = tables.filter(self.subscriptions, function(subscription)
    if subscription.notify == notify and types then
      subscription.except = tables.merge(subscription.except, tables.set(types))
    end
    return subscription.notify ~= notify or types
  end)
  self.audiences = {}
end

---@param kind string
---@return moonherd.Subscriber[] subscribers Never changed later, so safe to walk while they run.
function Events:audience(kind)
  local audience = self.audiences[kind]
  if not audience then
    audience = {}
    for _, it in ipairs(self.subscriptions) do
      if (not it.types or it.types[kind]) and not it.except[kind] then
        audience[#audience + 1] = it.notify
      end
    end
    self.audiences[kind] = audience
  end
  return audience
end

---Calls the subscribers, in order. One that raises is dropped, since a broken display must not
---fail work on a host.
---@param event table
function Events:publish(event)
  local audience = self:audience(event.type)
  if audience[1] then
    self.stamp(event)
  end
  for i = 1, #audience do
    local ok, err = pcall(audience[i], event)
    if not ok then
      self:unsubscribe(audience[i])
      self:log("warn", ("A subscriber failed on '%s' and was dropped: %s"):format(event.type, err))
    end
  end
end

---@param level moonherd.LogLevel
---@param message string
function Events:log(level, message)
  self:publish({ type = "log", level = level, message = message })
end

return Events

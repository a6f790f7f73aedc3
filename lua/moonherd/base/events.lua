---Everything that is shown, logged or traced is published here; nothing else prints.
local tables = require("moonherd.base.tables")

---What all events have. Each type adds its own fields.
---@class moonherd.Event
---@field type string
---@field time number Seconds since 1970.
---@field id integer? On the events that start and finish a plan, a step or the like.
---@field parent integer? The `id` of what it happened within.
---@field play integer? The `id` of the play that it happened within.
---@field quiet boolean? Whether it happened under `without_default_logging`.

---@alias moonherd.Subscriber fun(event: moonherd.Event)
---@alias moonherd.LogLevel "trace"|"debug"|"info"|"warn"|"error"|"fatal"

---@class moonherd.Events
---@field failure string? Why something was not shown or written, the first time.
---@field private dispensable table<moonherd.Subscriber, true>
---@field private stamp fun(event: table)
---@field private subscriptions { notify: moonherd.Subscriber, types: table?, except: table }[]
---@field private audiences table<string, moonherd.Subscriber[]>
---@field private last_id integer
local Events = {}
Events.__index = Events

---@param stamp fun(event: table) Adds the time, and what only the publishing fiber knows.
---@return moonherd.Events
function Events.new(stamp)
  return setmetatable({
    stamp = stamp,
    subscriptions = {},
    dispensable = setmetatable({}, { __mode = "k" }),
    audiences = {},
    last_id = 0,
  }, Events)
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

---For a plan's own subscriber. If it raises, it is dropped with a warning.
---@param notify moonherd.Subscriber
---@param types string[]? All, if nil.
function Events:subscribe_dispensable(notify, types)
  self.dispensable[notify] = true
  self:subscribe(notify, types)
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
    for _, subscription in ipairs(self.subscriptions) do
      if (not subscription.types or subscription.types[kind]) and not subscription.except[kind] then
        audience[#audience + 1] = subscription.notify
      end
    end
    self.audiences[kind] = audience
  end
  return audience
end

---A plan's subscriber is dropped. One of ours stays, since it may yet show the results that follow.
---@private
---@param subscriber moonherd.Subscriber
---@param event table
---@param err any
function Events:note_failure(subscriber, event, err)
  if self.dispensable[subscriber] then
    self:unsubscribe(subscriber)
    self:log("warn", ("A subscriber failed on '%s' and was dropped: %s"):format(event.type, err))
  elseif not self.failure then
    self.failure = "not enough memory" -- In case there is none to say more.
    self.failure = ("'%s' could not be shown or written: %s"):format(event.type, err)
    self:log("error", self.failure)
  end
end

---Calls the subscribers, in order. It never raises for one, since a broken display must not fail
---work on a host: see `failure`.
---@param event table
function Events:publish(event)
  local audience = self:audience(event.type)
  if audience[1] then
    self.stamp(event)
  end
  for i = 1, #audience do
    local ok, err = pcall(audience[i], event)
    if not ok then
      pcall(self.note_failure, self, audience[i], event, err)
    end
  end
end

---@param level moonherd.LogLevel
---@param message string
function Events:log(level, message)
  self:publish({ type = "log", level = level, message = message })
end

return Events

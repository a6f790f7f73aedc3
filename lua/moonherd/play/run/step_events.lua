---The events around one step of a play.
local fiber = require("moonherd.fiber")
local tables = require("moonherd.base.tables")

---Closing it publishes the step's end.
---@class moonherd.PlayStepEvents
---@field id integer
---@field private runtime moonherd.Runtime
---@field private step moonherd.PlayStep
---@field private hosts moonherd.PlayHost[]
---@field private began number
---@field private outcomes table<moonherd.PlayHost, moonherd.StepOutcome>? Kept only for a subscriber.
local StepEvents = {}
StepEvents.__index = StepEvents

---@private
---@param event table
function StepEvents:publish(event)
  local step = self.step
  event.id = self.id
  event.step = step.id
  event.name = step.name
  event.handler = step.handler and true
  self.runtime.events:publish(event)
end

---@param runtime moonherd.Runtime
---@param step moonherd.PlayStep
---@param hosts moonherd.PlayHost[]
---@return moonherd.PlayStepEvents
function StepEvents.begin(runtime, step, hosts)
  local events = runtime.events
  local self = setmetatable({
    id = events:next_id(),
    runtime = runtime,
    step = step,
    hosts = hosts,
    began = fiber.now(),
  }, StepEvents)
  if events:audience("play_step_start")[1] then
    self:publish({ type = "play_step_start", targets = tables.pluck(hosts, "target") })
  end
  self.outcomes = events:audience("play_step_finish")[1] and {}
  return self
end

---@param host moonherd.PlayHost
---@param outcome moonherd.StepOutcome
function StepEvents:add(host, outcome)
  if self.outcomes then
    self.outcomes[host] = outcome
  end
end

function StepEvents:__close()
  if not self.outcomes then
    return
  end
  local outcomes = {}
  local interrupted = {}
  for _, host in ipairs(self.hosts) do
    outcomes[#outcomes + 1] = self.outcomes[host]
    interrupted[#interrupted + 1] = host.working and host.target or nil
  end
  self:publish({
    type = "play_step_finish",
    outcomes = outcomes,
    interrupted = interrupted[1] and interrupted,
    duration = fiber.now() - self.began,
    noop = self.runtime:is_noop(),
  })
end

return StepEvents

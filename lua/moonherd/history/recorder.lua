---Keeps one run's record up to date from a fiber of its own, so that the run never waits for it.
local History = require("moonherd.history")
local fiber = require("moonherd.fiber")
local futures = require("moonherd.fiber.future")

---@class moonherd.Recorder
---@field private runtime moonherd.Runtime
---@field private source moonherd.RecordSource
---@field private final moonherd.RunRecord?
---@field private ending moonherd.Condition
---@field private future moonherd.Future
---@field private asked number? Since when the store has owed an answer.
---@field private saved boolean? The final record is in the store.
local Recorder = {}
Recorder.__index = Recorder

---@class moonherd.RecordSource
---@field changed fun(): boolean? Whether a snapshot would differ from the last.
---@field snapshot async fun(): moonherd.RunRecord

local CHECKPOINT_SECONDS = 1
---How long the store may owe an answer before the end of the run stops waiting for it.
local PATIENCE = 0.25

---@async
---@private
---@param id string
function Recorder:keep_up(id)
  local history = History.open(self.runtime)
  local _ <close> = history:claim(id)
  repeat
    local run = self.final or self.source.snapshot()
    self.asked = self.asked or fiber.now()
    history:save(run)
    self.asked, self.saved = nil, run == self.final
    history:catch_up()
    while not self.final do
      fiber.within(CHECKPOINT_SECONDS, self.ending.wait, self.ending)
      if self.source.changed() then
        break
      end
    end
  until self.saved
end

---@param runtime moonherd.Runtime An instance for this alone, which outlasts the run's own.
---@param id string
---@param source moonherd.RecordSource
---@return moonherd.Recorder
function Recorder.start(runtime, id, source)
  local self = { runtime = runtime, source = source, ending = fiber.condition() }
  setmetatable(self, Recorder)
  self.asked = fiber.now()
  local opts = { name = "the history", daemon = true, context = {} }
  self.future = fiber.start(opts, self.keep_up, self, id)
  return self
end

---Saves the run's last state, or else sets it aside for the next command that reaches the store.
---@async
---@param run moonherd.RunRecord
---@return string? warning
function Recorder:finish(run)
  self.final = run
  self.ending:notify_all()
  local left = PATIENCE - (fiber.now() - (self.asked or fiber.now()))
  fiber.within(math.max(left, 0.02), futures.join, self.future)
  local failure = self.future.error
  fiber.stop_all({ self.future })
  local kept = self.saved or fiber.try(History.set_aside, self.runtime, run)
  self.runtime:close()
  if self.saved then
    return nil
  elseif not kept then
    return "This run is not in the history. " .. (failure and failure.msg or "The store is slow")
  end
  return failure and "This run joins the history once the store works. " .. failure.msg
end

return Recorder

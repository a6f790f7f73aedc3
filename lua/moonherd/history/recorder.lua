---Keeps one run's record up to date from a fiber of its own, so that the run never waits for it.
local History = require("moonherd.history")
local fiber = require("moonherd.fiber")
local futures = require("moonherd.fiber.future")
local stores = require("moonherd.store")

---@class moonherd.Recorder
---@field private runtime moonherd.Runtime
---@field private source moonherd.RecordSource
---@field private final moonherd.RunRecord?
---@field private ending moonherd.Condition
---@field private future moonherd.Future
---@field private asked number? Since when the store has owed an answer.
---@field private slowest number? The longest that an answer took; nil until there is one.
---@field private claim moonherd.Lock?
---@field private failure moonherd.Error? Of the latest attempt.
---@field private pause number? Seconds until the next checkpoint.
---@field private saved boolean? The final record is in the store.
local Recorder = {}
Recorder.__index = Recorder

---@class moonherd.RecordSource
---@field changed fun(): boolean? Whether a snapshot would differ from the last.
---@field is_shard boolean? Its workspace may end with it, and with that all that is set aside.
---@field snapshot async fun(): moonherd.RunRecord

---A checkpoint writes every host, so a large run takes them less often.
local CHECKPOINT_SECONDS, HOSTS_A_SECOND = 1, 5000
local FIRST_RETRY, LONGEST_RETRY = 0.1, 60
---How long a store may owe an answer before the end of the run takes it for silent: `PATIENCE`, or
---some times what it has taken before. One that has failed lately gets only a moment.
local MOMENT, PATIENCE, UTMOST_PATIENCE, TIMES_SLOWEST = 0.01, 0.25, 10, 4

---Without its claim, which a server's restart takes away, a run passes for killed.
---@private
---@return boolean
function Recorder:has_claim()
  return self.claim ~= nil and self.claim:held()
end

---@async
---@private
---@param id string
function Recorder:save(id)
  self.asked = fiber.now()
  local history = History.open(self.runtime, {
    patience = MOMENT,
    on_answer = function()
      self:note_answer()
    end,
  })
  if not self.final and not self:has_claim() then
    self.claim = history:claim(id)
  end
  self.asked = nil
  local run = self.final or self.source.snapshot()
  self.asked = fiber.now()
  self.pause = math.max(CHECKPOINT_SECONDS, #run.hosts / HOSTS_A_SECOND)
  history:save(run)
  self.saved = run == self.final
  history:catch_up()
end

---@async
---@private
---@param id string
function Recorder:keep_up(id)
  local retry = FIRST_RETRY
  while true do
    local is_last = self.final ~= nil
    local ok, failure = fiber.try(self.save, self, id)
    self.asked, self.failure = nil, failure
    if is_last or self.saved then
      return
    end
    while not self.final do
      fiber.within(ok and self.pause or retry, self.ending.wait, self.ending)
      if not ok or self.source.changed() or not self:has_claim() then
        break
      end
    end
    retry = ok and FIRST_RETRY or math.min(2 * retry, LONGEST_RETRY)
  end
end

---@package
function Recorder:note_answer()
  if self.asked then
    local now = fiber.now()
    self.slowest, self.asked = math.max(self.slowest or 0, now - self.asked), now
  end
end

---@private
---@return number seconds How much longer the answer that is owed is worth waiting for.
function Recorder:patience()
  local listed, unsent = pcall(History.unsent, self.runtime)
  local has_failed = self.failure or not self.slowest and listed and unsent[1]
  local allowed = self.source.is_shard and UTMOST_PATIENCE
    or has_failed and MOMENT
    or math.min(math.max(TIMES_SLOWEST * (self.slowest or 0), PATIENCE), UTMOST_PATIENCE)
  return allowed - (self.asked and fiber.now() - self.asked or 0)
end

---@param runtime moonherd.Runtime An instance for this alone, which outlasts the run's own.
---@param id string
---@param source moonherd.RecordSource
---@return moonherd.Recorder
function Recorder.start(runtime, id, source)
  local self = { runtime = runtime, source = source, ending = fiber.condition() }
  setmetatable(self, Recorder)
  self.future = fiber.start({ name = "the history", daemon = true }, self.keep_up, self, id)
  return self
end

---Saves the run's last state, or else sets it aside for the next command that reaches the store.
---@async
---@param run moonherd.RunRecord
---@return string? warning
function Recorder:finish(run)
  self.final = run
  self.ending:notify_all()
  repeat
    local has_ended = fiber.within(math.max(self:patience(), MOMENT), futures.join, self.future)
  until has_ended or self.saved or not self.asked or self:patience() <= 0
  local failure = self.failure
  local is_shared = not failure and not self.saved and stores.is_server(self.runtime)
  fiber.stop_all({ self.future })
  local kept = self.saved or fiber.try(History.set_aside, self.runtime, run)
  if self.claim then
    self.claim:release_within(self.saved and PATIENCE or 0)
  end
  self.runtime:close()
  if self.saved then
    return nil
  elseif not kept then
    return "This run is not in the history. " .. (failure and failure.msg or "The store is slow")
  elseif failure and not (failure.details or {}).busy then
    return "This run joins the history once the store works. " .. failure.msg
  elseif is_shared then
    return "The store is slow, so this run joins the history with the project's next command"
  end
end

return Recorder

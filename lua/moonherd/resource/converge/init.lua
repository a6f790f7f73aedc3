---Converges a list of Items on one target. Each round trip carries the changes that have been
---decided, and then the probes for what comes after them.
local Batch = require("moonherd.resource.converge.batch")
local Entry = require("moonherd.resource.converge.entry")
local Forecast = require("moonherd.resource.converge.forecast")
local Reminders = require("moonherd.resource.converge.reminders")
local Script = require("moonherd.resource.converge.script")
local Survey = require("moonherd.resource.converge.survey")
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local jobs = require("moonherd.executor.job")
local tables = require("moonherd.base.tables")
local watching = require("moonherd.resource.converge.watching")

---@class moonherd.ResourceRun
---@field private target moonherd.Target
---@field private items moonherd.Item[]
---@field private entries moonherd.Entry[]
---@field private opts moonherd.ConvergeOpts
---@field private job moonherd.Job
---@field private outcomes moonherd.ResourceOutcome[]
---@field private seen moonherd.Seen
---@field private forecast moonherd.Forecast
---@field private reminders moonherd.Reminders?
---@field private position integer The first entry that is not settled.
---@field private probed integer The last entry whose probe still holds.
---@field private probed_from integer Where the latest probes began.
---@field private rounds integer
---@field private failure moonherd.Error?
local Run = {}
Run.__index = Run

---After so many rounds, each probes only a few times as far as the last one got. Else a list in which
---everything changes would cost the square of its length.
local FULL_ROUNDS, LOOK_AHEAD, LEAST_PROBED = 4, 4, 8

---@param target moonherd.Target
---@param list moonherd.Item[]
---@param opts moonherd.ConvergeOpts
---@return moonherd.ResourceRun
function Run.new(target, list, opts)
  local outcomes = opts.outcomes or {}
  for i, item in ipairs(list) do
    outcomes[i] = { resource = item.title, type = item.type.name, status = "skipped" }
  end
  return setmetatable({
    target = target,
    items = list,
    entries = {},
    opts = opts,
    job = opts.job or jobs.new(target.runtime.executor, {}),
    outcomes = outcomes,
    seen = opts.seen or {},
    forecast = opts.forecast or Forecast.new(),
    position = 1,
    probed = 0,
    rounds = 0,
  }, Run)
end

---@private
---@param index integer
---@param outcome moonherd.ResourceOutcome
function Run:settle(index, outcome)
  self.outcomes[index], self.position = outcome, index + 1
  watching.note(self.seen, self.items[index], outcome)
  local cause = outcome.error
  if cause and not self.failure then
    local resource = self.items[index].resource or {}
    local details = tables.merge({ file = resource.file, line = resource.line }, cause.details)
    local msg = ("%s: %s"):format(outcome.resource, cause.msg)
    self.failure = errors.new(cause.kind, msg, details, cause.issue_code)
  end
  if outcome.status == "changed" then
    self.target.runtime.events:publish({
      type = "resource_changed",
      target = self.target,
      outcome = outcome,
    })
  end
  for _, notify in ipairs(fiber.context().resource_observers or {}) do
    notify(self.target, outcome)
  end
end

---@private
---@param index integer
---@param err moonherd.Error
function Run:fail(index, err)
  self:settle(index, tables.merge(self.outcomes[index], { status = "failed", error = err }))
end

---@private
---@async
---@param entry moonherd.Entry
---@param seen moonherd.Seen? Without it, nothing that it watches has changed.
---@return moonherd.Verdict
function Run:decide(entry, seen)
  local ok, verdict = fiber.try(function()
    local notified = entry.item.watch
      and seen ~= nil
      and watching.notified(seen, entry.item, self.target)
    local owed = self.reminders and self.reminders.owed[entry.index]
    local decided = entry:decide(owed or notified, self.forecast.paths)
    decided.outcome.owed = not notified and decided.work and owed or nil
    return decided
  end)
  if ok then
    return verdict
  end
  if verdict.kind == errors.MISTAKE then -- A type says what is wrong by raising text.
    verdict = errors.new("moonherd/resource-failed", verdict.msg)
  end
  return { entry = entry, outcome = entry:outcome("failed", { error = verdict }) }
end

---@private
---@param script moonherd.Script
---@param first integer
---@return fun() read To be called once the script has run.
function Run:add_probes(script, first)
  local share = self.rounds < FULL_ROUNDS and #self.entries
    or math.max(LOOK_AHEAD * (first - self.probed_from), LEAST_PROBED)
  self.rounds, self.probed_from = self.rounds + 1, first
  local survey, last = Survey.new(), math.min(first + share - 1, #self.entries)
  for index = first, last do
    self.entries[index]:ask(script, survey)
  end
  survey:add_to(script)
  local read_reminders = self.reminders and self.reminders:ask(script)
  return function()
    if read_reminders then
      read_reminders()
    end
    survey:read()
    self.probed = last
  end
end

---@private
---@async
function Run:probe()
  local script = Script.new()
  local read = self:add_probes(script, self.position)
  script:run(self.target, self.job)
  read()
end

---@private
---@async
---@return moonherd.Batch batch As much as can be decided on what is known.
function Run:gather()
  local batch, seen = Batch.new(), watching.draft(self.seen)
  for index = self.position, #self.entries do
    local entry = self.entries[index]
    if index > self.probed and not entry.blind then
      break
    end
    local verdict = self:decide(entry, seen)
    if not batch:take(verdict) or verdict.outcome.error then
      break
    end
    watching.note(seen, entry.item, verdict.outcome)
  end
  return batch
end

---@private
---@param batch moonherd.Batch
---@param interruption moonherd.Error?
function Run:settle_batch(batch, interruption)
  for _, verdict in ipairs(batch.verdicts) do
    batch:conclude(verdict, interruption)
    self:settle(verdict.entry.index, verdict.outcome)
  end
end

---@private
---@async
---@param batch moonherd.Batch
function Run:carry_out(batch)
  local script, last = Script.new(), batch.verdicts[#batch.verdicts]
  batch:add_to(script, self.reminders)
  if script:is_empty() and not batch.call then
    return self:settle_batch(batch)
  end
  if self.opts.before then
    local indexes, outcomes = {}, {}
    for _, verdict in ipairs(batch.verdicts) do
      if verdict.work then
        indexes[#indexes + 1], outcomes[#outcomes + 1] = verdict.entry.index, verdict.outcome
      end
    end
    self.opts.before(indexes, outcomes)
  end
  local ends_job = batch.call or batch.reconnect or last.outcome.error
  local read = not ends_job and self:add_probes(script, last.entry.index + 1)
  self.probed = 0
  local ok, err = xpcall(function()
    if batch.call then
      local work = batch.call.work --[[@as function]]
      fiber.with({ run_as = self.job.run_as }, work, self.target, batch.call.entry.secret)
    end
    script:run(self.target, self.job)
  end, errors.capture)
  self:settle_batch(batch, not ok and err or nil)
  if batch.reconnect then
    self.target:reconnect()
  end
  if not ok then
    error(err)
  elseif read and not self.failure then
    read()
  end
end

---@private
---@async
function Run:make_changes()
  self.reminders = Reminders.new(self.items, self.seen, self.target)
  if self.reminders then
    self:probe()
  end
  while self.entries[self.position] and not self.failure do
    if self.position > self.probed and not self.entries[self.position].blind then
      self:probe()
    end
    self:carry_out(self:gather())
  end
end

---@private
---@async
function Run:predict_changes()
  self.reminders = Reminders.new(self.items, self.seen, self.target)
  self:probe()
  while self.entries[self.position] and not self.failure do
    local verdict = self:decide(self.entries[self.position], self.seen)
    self.forecast:add(verdict)
    self:settle(self.position, verdict.outcome)
  end
end

---@private
---@async
---@param work async fun(self: moonherd.ResourceRun)
---@return moonherd.ResourceOutcome[] outcomes
---@return moonherd.Error? failure
function Run:attempt(work)
  for index, item in ipairs(self.items) do
    local ok, entry = fiber.try(Entry.new, item, index)
    if not ok then
      self:fail(index, entry)
      return self.outcomes, self.failure
    end
    entry.secret = entry.secret or self.opts.conceal or false
    self.entries[index] = entry
  end
  local ok, err = fiber.try(work, self)
  if not ok and not self.failure and self.items[self.position] then
    self:fail(self.position, err)
  end
  return self.outcomes, self.failure
end

---@async
---@return moonherd.ResourceOutcome[] outcomes
---@return moonherd.Error? failure
function Run:converge()
  local noop = self.opts.noop or self.target.runtime:is_noop()
  return self:attempt(noop and Run.predict_changes or Run.make_changes)
end

---@async
---@return moonherd.ResourceOutcome[] outcomes
---@return moonherd.Error? failure
function Run:inspect()
  ---@async
  return self:attempt(function()
    self:probe()
    for index, entry in ipairs(self.entries) do
      self.outcomes[index] = self:decide(entry).outcome
      if self.opts.haves then
        self.opts.haves[index] = entry.have
      end
    end
  end)
end

return Run

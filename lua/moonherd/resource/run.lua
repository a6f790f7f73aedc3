---Converges a list of Items on one target. Each round trip carries the changes that have been
---decided, and then the probes for what comes after them.
local Batch = require("moonherd.resource.batch")
local Entry = require("moonherd.resource.entry")
local Footprint = require("moonherd.resource.footprint")
local Script = require("moonherd.resource.script")
local Survey = require("moonherd.resource.survey")
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local items = require("moonherd.resource.item")
local jobs = require("moonherd.executor.job")
local tables = require("moonherd.base.tables")

---@class moonherd.ResourceRun
---@field private target moonherd.Target
---@field private items moonherd.Item[]
---@field private entries moonherd.Entry[]
---@field private opts moonherd.ConvergeOpts
---@field private job moonherd.Job
---@field private outcomes moonherd.ResourceOutcome[]
---@field private seen moonherd.Seen
---@field private predicted table<string, moonherd.FileStatus|false>
---@field private position integer The first entry that is not settled.
---@field private probed integer The last entry whose probe still holds.
---@field private rounds integer
---@field private failure moonherd.Error?
local Run = {}
Run.__index = Run

---After this many rounds each probes a smaller share of the list, or a list in which everything
---changes would cost the square of its length.
local FULL_ROUNDS = 4
local LEAST_PROBED = 16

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
    predicted = {},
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
  if outcome.error and not self.failure then
    local cause, resource = outcome.error, self.items[index].resource or {}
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
---@param verdict moonherd.Verdict
function Run:remember(verdict)
  local item, seen = verdict.entry.item, self.seen
  for _, key in pairs({ item.resource, item.identity }) do
    seen[key] = seen[key] or verdict.outcome.status == "changed"
  end
end

---@private
---@async
---@param item moonherd.Item
---@return boolean notified
function Run:notified(item)
  local notified = false
  for _, resource in ipairs(item.watch) do
    local changed = self.seen[resource]
    if changed == nil then
      changed = self.seen[items.resolve(resource, self.target).identity or resource]
    end
    if changed == nil then
      local msg = ("it watches %s, which was not applied before it"):format(resource)
      error(errors.new("moonherd/invalid-resource", msg))
    end
    notified = notified or changed
  end
  return notified
end

---@private
---@async
---@param entry moonherd.Entry
---@param alone boolean? As if nothing that it watches had changed.
---@return moonherd.Verdict
function Run:decide(entry, alone)
  local ok, verdict = fiber.try(function()
    local notified = entry.item.watch and not alone and self:notified(entry.item)
    return entry:decide(notified, self.predicted)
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
  self.rounds = self.rounds + 1
  local share = math.max(#self.entries * FULL_ROUNDS // self.rounds, LEAST_PROBED)
  local survey, last = Survey.new(), math.min(first + share - 1, #self.entries)
  for index = first, last do
    self.entries[index]:ask(script, survey)
  end
  survey:add_to(script)
  return function()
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
  local batch = Batch.new()
  for index = self.position, #self.entries do
    local entry = self.entries[index]
    if index > self.probed and not entry.blind then
      break
    end
    local verdict = self:decide(entry)
    if not batch:take(verdict) or verdict.outcome.error then
      break
    end
    self:remember(verdict)
  end
  return batch
end

---Settles the batch's resources, up to the first step that did not succeed.
---@private
---@param batch moonherd.Batch
---@param interruption moonherd.Error? Why the job or the call ended early.
function Run:settle_batch(batch, interruption)
  local failed_step
  for _, verdict in ipairs(batch.verdicts) do
    local entry, outcome, step = verdict.entry, verdict.outcome, batch.step_of[verdict]
    local piece = step and step.piece
    if failed_step and step ~= failed_step then
      outcome = self.outcomes[entry.index]
    elseif step then
      outcome.output = piece and verdict == step.verdicts[1] and entry:shown(piece.stdout) or nil
      if not (piece and piece.exit_code) then
        outcome.error = interruption
      elseif piece.exit_code ~= 0 then
        outcome.error = entry:failure("the change", piece, piece.stdout)
      end
      if outcome.error then
        outcome.status, failed_step = "failed", step
      end
    end
    self:settle(entry.index, outcome)
  end
end

---@private
---@async
---@param batch moonherd.Batch
function Run:carry_out(batch)
  if not next(batch.step_of) then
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
  local script, last = Script.new(), batch.verdicts[#batch.verdicts]
  local ends_job = batch.call or batch.reconnect or last.outcome.error
  batch:add_to(script)
  local read = not ends_job and self:add_probes(script, last.entry.index + 1)
  self.probed = 0
  local ok, err = xpcall(function()
    if batch.call then
      fiber.with({ run_as = self.job.run_as }, batch.call, self.target)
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
  while self.entries[self.position] and not self.failure do
    if self.position > self.probed and not self.entries[self.position].blind then
      self:probe()
    end
    self:carry_out(self:gather())
  end
end

---@private
---@param verdict moonherd.Verdict
function Run:foresee(verdict)
  local entry = verdict.entry
  local status = entry.type.predict(entry.want, verdict.have)
  self.predicted[entry.path] = status or false
  local directory = Survey.parent(entry.path)
  while status and directory and not self.predicted[directory] do
    if not entry.survey.statuses[directory .. "/."] or self.predicted[directory] == false then
      self.predicted[directory] = { kind = "directory", mode = "0755" }
    end
    directory = Survey.parent(directory)
  end
end

---@private
---@async
function Run:predict_changes()
  local all, unforeseen = Footprint.new(), Footprint.new()
  self:probe()
  while self.entries[self.position] and not self.failure do
    local entry = self.entries[self.position]
    local verdict, reach = self:decide(entry), entry:reach()
    local outcome, foreseen = verdict.outcome, entry.type.predict and entry.path
    outcome.uncertain = not entry.blind and (foreseen and unforeseen or all):overlaps(reach) or nil
    if outcome.error and outcome.uncertain and outcome.error.kind == "moonherd/resource-failed" then
      outcome.status, outcome.error, outcome.output = "changed", nil, outcome.error.msg
    end
    if outcome.status == "changed" then
      all:add(reach)
      if foreseen and verdict.work then
        self:foresee(verdict)
      else
        unforeseen:add(reach)
      end
    end
    self:remember(verdict)
    self:settle(entry.index, outcome)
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
      self.outcomes[index] = self:decide(entry, true).outcome
    end
  end)
end

return Run

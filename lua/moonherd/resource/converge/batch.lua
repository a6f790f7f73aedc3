---Changes that can travel in one job, because none alters what a later one was decided on.
local Footprint = require("moonherd.resource.converge.footprint")
local tables = require("moonherd.base.tables")

---One piece of work, for one resource or for neighbours that go together.
---@class moonherd.BatchStep
---@field verdicts moonherd.Verdict[]
---@field identities table<string, true>
---@field piece moonherd.Piece?

---@class moonherd.Batch
---@field verdicts moonherd.Verdict[] In order, those with nothing to do included.
---@field step_of table<moonherd.Verdict, moonherd.BatchStep>
---@field call moonherd.Verdict? One whose work is a function, which travels alone.
---@field reconnect boolean?
---@field private steps moonherd.BatchStep[]
---@field private footprint moonherd.Footprint
---@field private failed_step moonherd.BatchStep?
---@field private has_input boolean?
local Batch = {}
Batch.__index = Batch

---@return moonherd.Batch
function Batch.new()
  return setmetatable(
    { verdicts = {}, step_of = {}, steps = {}, footprint = Footprint.new() },
    Batch
  )
end

---@private
---@param verdict moonherd.Verdict
---@return moonherd.BatchStep? step The last one, if the verdict is for a neighbour of its kind.
function Batch:neighbours(verdict)
  local step, entry = self.steps[#self.steps], verdict.entry
  local first = step and step.verdicts[1]
  local alike = first and first.together and first.entry.type == entry.type
  return alike and not step.identities[entry.item.identity] and step or nil
end

---@private
---@param verdict moonherd.Verdict
---@return boolean
function Batch:admits(verdict)
  local entry, step = verdict.entry, self:neighbours(verdict)
  if self.footprint.empty then
    return true
  elseif self.call or type(verdict.work) == "function" or verdict.input and self.has_input then
    return false
  elseif step and not entry.type.touches then -- As packages: one transaction sorts them out.
    local joins = verdict.together == step.verdicts[1].together
    return joins or verdict.outcome.status == "unchanged"
  end
  return not self.reconnect and (entry.blind or not self.footprint:overlaps(entry:reach()))
end

---@param verdict moonherd.Verdict
---@return boolean taken False if it must be decided again once this batch has run.
function Batch:take(verdict)
  if not self:admits(verdict) then
    return false
  end
  table.insert(self.verdicts, verdict)
  if verdict.work then
    local entry, step = verdict.entry, self:neighbours(verdict)
    if not (step and step.verdicts[1].together == verdict.together) then
      step = { verdicts = {}, identities = {} }
      table.insert(self.steps, step)
    end
    table.insert(step.verdicts, verdict)
    step.identities[entry.item.identity or entry], self.step_of[verdict] = true, step
    self.footprint:add(entry:reach())
    self.has_input = self.has_input or verdict.input ~= nil
    self.reconnect = self.reconnect or entry.type.reconnect
    self.call = type(verdict.work) == "function" and verdict or nil
  end
  return true
end

---@param script moonherd.Script
---@param step moonherd.BatchStep
local function add_step(script, step)
  local first = step.verdicts[1]
  local definition, work = first.entry.type, first.work
  if step.verdicts[2] then
    local wants = tables.pluck(tables.pluck(step.verdicts, "entry"), "want")
    local haves = tables.pluck(step.verdicts, "have")
    work = definition.change_all(wants, haves)
  end
  script:include(definition.library)
  step.piece = script:change(work --[[@as string]], first.input)
end

---@param script moonherd.Script
---@param reminders moonherd.Reminders?
function Batch:add_to(script, reminders)
  for _, verdict in ipairs(self.verdicts) do
    local step = self.step_of[verdict]
    if step and not self.call and verdict == step.verdicts[1] then
      add_step(script, step)
    end
    if reminders then
      reminders:follow(script, verdict)
    end
  end
end

---Corrects a verdict's Outcome by what happened. Call it for each in order, once the batch has run.
---@param verdict moonherd.Verdict
---@param interruption moonherd.Error? Why the job or the call ended early.
function Batch:conclude(verdict, interruption)
  local entry, outcome, step = verdict.entry, verdict.outcome, self.step_of[verdict]
  local piece = step and step.piece
  if self.failed_step and step ~= self.failed_step then
    verdict.outcome = entry:outcome("skipped")
  elseif step then
    outcome.output = piece and verdict == step.verdicts[1] and entry:shown(piece.stdout) or nil
    if not (piece and piece.exit_code) then
      outcome.error = interruption
    elseif piece.exit_code ~= 0 then
      outcome.error = entry:failure("the change", piece, piece.stdout)
    end
    if outcome.error then
      outcome.status, self.failed_step = "failed", step
    end
  end
end

return Batch

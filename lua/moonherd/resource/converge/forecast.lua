---What a dry run knows about the changes that it has left out.
local Footprint = require("moonherd.resource.converge.footprint")
local fiber = require("moonherd.fiber")
local parent = require("moonherd.resource.converge.survey").parent

---@class moonherd.Forecast
---@field paths table<string, moonherd.FileStatus|false> What would be at each.
---@field private after_action boolean? The dry run has left out a command or the like.
---@field private all moonherd.Footprint
---@field private unforeseen moonherd.Footprint Those whose effect is not all in `paths`.
local Forecast = {}
Forecast.__index = Forecast

---@return moonherd.Forecast
function Forecast.new()
  return setmetatable({ paths = {}, all = Footprint.new(), unforeseen = Footprint.new() }, Forecast)
end

---@param target moonherd.Target
---@return moonherd.Forecast? forecast The one that the present dry run keeps from apply to apply.
function Forecast.of(target)
  local left_out = fiber.context().left_out
  if not left_out then
    return nil
  end
  local record = left_out[target] or {}
  local forecast = record.forecast or Forecast.new()
  left_out[target], record.forecast, forecast.after_action = record, forecast, record.action
  return forecast
end

---@private
---@param verdict moonherd.Verdict
function Forecast:foresee(verdict)
  local entry, paths = verdict.entry, self.paths
  local status = entry.type.predict(entry.want, verdict.have)
  paths[entry.path] = status or false
  local directory = parent(entry.path)
  while status and directory and not paths[directory] do
    if not entry.survey.statuses[directory .. "/."] or paths[directory] == false then
      paths[directory] = { kind = "directory", mode = "0755" }
    end
    directory = parent(directory)
  end
end

---Marks the Outcome if it rests on what an earlier change may alter, and takes in its own change.
---@param verdict moonherd.Verdict
function Forecast:add(verdict)
  local entry, outcome, reach = verdict.entry, verdict.outcome, verdict.entry:reach()
  local exact = entry.type.predict and reach and #reach == #entry.touches -- It has no other name.
  local earlier = exact and self.unforeseen or self.all
  outcome.uncertain = not entry.blind and earlier:overlaps(reach) or nil
  local may_mend = outcome.uncertain or self.after_action
  if outcome.error and may_mend and outcome.error.kind == "moonherd/resource-failed" then
    outcome.uncertain = true -- Such as a service whose package is yet to come.
    outcome.status, outcome.error, outcome.output = "changed", nil, outcome.error.msg
  end
  if outcome.status ~= "changed" then
    return
  end
  self.all:add(reach)
  if entry.type.predict and verdict.work then
    self:foresee(verdict)
  end
  if not (exact and verdict.work) then
    self.unforeseen:add(reach)
  end
end

return Forecast

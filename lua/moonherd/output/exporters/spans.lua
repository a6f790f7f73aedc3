---Makes a tree of spans out of events: the run, each `KIND_start` and `KIND_finish` that share an
---`id`, and each target's part in a step.
local errors = require("moonherd.base.errors")
local redact = require("moonherd.secrets.redact")

local M = {}

---What a span reads of the events that start and finish it, whatever their types.
---@class moonherd.SpanEvent: moonherd.Event
---@field description string?
---@field command string?
---@field name string?
---@field target moonherd.Target?
---@field targets moonherd.Target[]?
---@field run string?
---@field user string?
---@field action string?
---@field noop boolean?
---@field status string?
---@field error moonherd.Error?
---@field result moonherd.ResultSet?
---@field outcomes moonherd.StepOutcome[]?

---@class moonherd.Span
---@field number integer From 1, which is the run.
---@field kind string Such as "run", "plan", "step" or "target".
---@field name string
---@field parent moonherd.Span?
---@field start moonherd.SpanEvent? Of any but a target's.
---@field finish moonherd.SpanEvent? Likewise; nil too if the run ended first.
---@field target moonherd.Target? If it is work on one, as a stack's batch is too.
---@field result moonherd.Result? Of a target's.
---@field began number
---@field ended number
---@field failure string? Why it failed.

local LONGEST_NAME = 200

---@param kind string
---@param event moonherd.SpanEvent
---@return string
local function name_of(kind, event)
  local name = event.description
    or event.command
    or event.name
    or kind .. " " .. tostring(event[kind] or "")
  if kind == "play" then
    name = "play " .. name
  end
  return redact.excerpt(redact.text(tostring(name)), LONGEST_NAME)
end

---@param event moonherd.SpanEvent That ends a span.
---@return string?
local function failure_of(event)
  local err = event.error
  local set = event.result
  if err then
    return redact.text(type(err) == "table" and err.msg or errors.from(err).msg)
  elseif set and set.ok == false then
    return ("Failed on %d of %d targets"):format(#set.error_set, #set)
  elseif event.type == "run_finish" and event.status ~= "success" then
    return "The run ended in " .. (event.status == "failure" and "failure" or "cancellation")
  end
  for _, outcome in ipairs(event.outcomes or {}) do
    if outcome.failed then
      return "Failed on " .. tostring(outcome.target)
    end
  end
end

---@class moonherd.SpanTree
---@field on_end fun(span: moonherd.Span)
---@field count integer
---@field root moonherd.Span
---@field open table<integer, moonherd.Span> By the `id` of their events.
---@field began table<integer, table<moonherd.Target, number|false>> By step; false once it has ended.
local Tree = {}
Tree.__index = Tree

---@param kind string
---@param event moonherd.SpanEvent
---@return moonherd.Span
function Tree:begin(kind, event)
  self.count = self.count + 1
  return {
    number = self.count,
    kind = kind,
    name = name_of(kind, event),
    parent = self.open[event.parent] or self.root,
    start = event,
    target = event.target,
    began = event.time,
    ended = event.time,
  }
end

---@param span moonherd.Span
---@param event moonherd.SpanEvent
function Tree:finish(span, event)
  span.finish = event
  span.ended = event.time
  span.failure = failure_of(event) or span.failure
  self.on_end(span)
end

---@param id integer The step's.
---@param result moonherd.Result
---@param ended number
---@param began number? If no event said so.
function Tree:add_target(id, result, ended, began)
  local target = result.target
  local err = result.error
  local times = self.began[id]
  self.count = self.count + 1
  self.on_end({
    number = self.count,
    kind = "target",
    name = target.safe_name,
    parent = self.open[id],
    target = target,
    result = result,
    began = times[target] or began or ended,
    ended = ended,
    failure = err and redact.text(tostring(err.msg)),
  })
  times[target] = false
end

---What each type of event means.
local HANDLERS = {}

---@param self moonherd.SpanTree
function HANDLERS.run_start(self, event)
  self.root = self:begin("run", event)
end

---@param self moonherd.SpanTree
function HANDLERS.run_finish(self, event)
  for _, span in pairs(self.open) do
    span.ended = event.time
    span.failure = "It had not ended when the run did"
    self.on_end(span)
  end
  self:finish(self.root, event)
end

---@param self moonherd.SpanTree
function HANDLERS.step_start(self, event)
  self.open[event.id] = self:begin("step", event)
  self.began[event.id] = {}
end

---@param self moonherd.SpanTree
---@param event moonherd.NodeStartEvent
function HANDLERS.node_start(self, event)
  self.began[event.step][event.target] = event.time
end

---@param self moonherd.SpanTree
---@param event moonherd.NodeResultEvent
function HANDLERS.node_result(self, event)
  self:add_target(event.step, event.result, event.time)
end

---@param self moonherd.SpanTree
function HANDLERS.step_finish(self, event)
  local id = event.id --[[@as integer]]
  local step = self.open[id]
  for _, result in ipairs(event.result) do
    if self.began[id][result.target] ~= false then -- Some actions say nothing of single targets.
      self:add_target(id, result, event.time, step.began)
    end
  end
  self.open[id] = nil
  self.began[id] = nil
  self:finish(step, event)
end

---@param self moonherd.SpanTree
---@param event moonherd.StackStepFinishEvent
function HANDLERS.stack_step_finish(self, event)
  local batch = self.open[event.parent]
  if event.error and batch and not batch.failure then
    batch.failure = redact.text(("%s: %s"):format(event.step.name, event.error.msg))
  end
end

---@param event moonherd.SpanEvent
function Tree:handle(event)
  local id = event.id
  if HANDLERS[event.type] then
    HANDLERS[event.type](self, event)
  elseif id and event.type:find("_start$") then
    self.open[id] = self:begin(event.type:match("^(.*)_"), event)
  elseif id and self.open[id] and event.type:find("_finish$") then
    self:finish(self.open[id], event)
    self.open[id] = nil
  end
end

---Calls `on_end` with each span as it ends. The run's is the last.
---@param events moonherd.Events
---@param on_end fun(span: moonherd.Span)
function M.follow(events, on_end)
  local tree = setmetatable({ on_end = on_end, count = 0, open = {}, began = {} }, Tree)
  ---@param event moonherd.SpanEvent
  events:subscribe(function(event)
    tree:handle(event)
  end)
end

return M

---Runs steps on the hosts of one batch, and records what that means for each.
local Machine = require("moonherd.play.run.machine")
local StepEvents = require("moonherd.play.run.step_events")
local attempts = require("moonherd.play.run.attempt")
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local outcomes = require("moonherd.play.run.outcome")
local selection = require("moonherd.play.compile.selection")
local tables = require("moonherd.base.tables")
local watching = require("moonherd.resource.converge.watching")
local works = require("moonherd.play.compile.work")

---@class moonherd.PlayRun
---@field play moonherd.Play
---@field hosts moonherd.PlayHost[]
---@field machine moonherd.PlayMachine
---@field throttles table<moonherd.PlayStep, moonherd.Limit>
---@field seen table<moonherd.Target, moonherd.Seen> For `watch`, from step to step.
---@field stopping boolean?
local Run = {}
Run.__index = Run

---How long `always` steps may go on after the play is cancelled.
Run.ALWAYS_SECONDS = 300

---@param host moonherd.PlayHost
---@return integer count Of the steps that it would still run, if none failed.
function Run:steps_ahead(host)
  local count = 0
  for step in self.machine:ahead_of(host) do
    count = count + (host:bypasses(step) and 0 or 1)
  end
  return count
end

---Leaves each host only its cleanup.
---@param finish_rescue boolean Leave it the rescue that it is in, too.
function Run:stop(finish_rescue)
  self.stopping = true
  for _, host in ipairs(self.hosts) do
    local before = self:steps_ahead(host)
    self.machine:stop(host, finish_rescue)
    local interrupted = host.working and not finish_rescue
    host.cut_short = host.cut_short or interrupted or self:steps_ahead(host) < before
  end
end

function Run:stop_if_spent()
  if not self.stopping and self.play.budget:spent() then
    self:stop(true)
  end
end

---Does what a function asked for through its `ctx`.
---@param step moonherd.PlayStep
---@param host moonherd.PlayHost
---@param requests moonherd.PlayRequests
function Run:fulfil(step, host, requests)
  local compiler = self.play.compiler
  if requests.steps[1] then
    local scope = tables.merge(step.scope, { added = true, conditions = {} })
    scope.file = step.file
    scope.line = step.line
    scope.run_once = nil
    scope.delegate_to = nil
    local nodes = compiler:list(requests.steps, scope, "ctx:add")
    compiler:finish()
    self.machine:add(host, { selection.choose(self.play.runtime, { tasks = nodes }) })
  end
  self:notify(host, requests.notify)
end

---@param host moonherd.PlayHost
---@param names string[]
function Run:notify(host, names)
  for _, name in ipairs(names) do
    for _, handler in ipairs(self.play.compiler.handlers:notified_by(name, "ctx:notify")) do
      host.notified[handler] = true
    end
  end
end

---@param step moonherd.PlayStep
---@param host moonherd.PlayHost
---@param outcome moonherd.StepOutcome
---@return "rescued"? handled
function Run:fail(step, host, outcome)
  local rescued = false
  if outcome.status == "unreachable" then
    self.machine:drop(host)
  else
    rescued = self.machine:fail(host)
  end
  if step.handler then
    host.notified = {}
  end
  self.play.budget:charge(host, rescued)
  host.ctx.failed_step = step.name
  host.ctx.error = outcome.error
  if host.recap.status ~= "failed" then -- What went wrong first matters most.
    host.recap.failed_step = step.name
    host.recap.error = outcome.error
  end
  if rescued then
    return "rescued"
  end
  host.recap.status = outcome.status --[[@as "failed"|"unreachable"]]
end

---@param step moonherd.PlayStep
---@param outcome moonherd.StepOutcome
---@return boolean
local function is_ignored(step, outcome)
  return outcome.status == "failed" and step.scope.ignore_errors
    or outcome.status == "unreachable" and step.scope.ignore_unreachable
    or false
end

---@param step moonherd.PlayStep
---@param host moonherd.PlayHost
---@param outcome moonherd.StepOutcome
---@return moonherd.StepOutcome outcome
function Run:record(step, host, outcome)
  host.working = false
  if outcome.requests and not outcome.failed then
    local ok, err =
      xpcall(works.call_at, errors.capture, step, self.fulfil, self, step, host, outcome.requests)
    outcome = ok and outcome or outcomes.of_error(host, err --[[@as moonherd.Error]])
  end
  host:remember(step, outcome)
  -- A resource that changed needs its handler, even if a later one of the step failed.
  if outcome.changed and (outcome.applied or not outcome.failed) then
    self:notify(host, step.notify)
  end
  if outcome.failed then
    outcome.handled = is_ignored(step, outcome) and "ignored" or self:fail(step, host, outcome)
  end
  if outcome.failed or not step.uncounted then
    host:count(outcome)
  end
  return outcome
end

---@param step moonherd.PlayStep
---@param host moonherd.PlayHost
function Run:enter(step, host)
  self.machine:advance(host)
  host.working = true
  if step.handler then
    host.notified[step.handler] = nil
  end
  if host.recap.status == "never_started" and not step.gathers_facts then
    host.recap.status = "stopped" -- Until it is known to have got through.
  end
end

---@async
---@param step moonherd.PlayStep
---@param hosts moonherd.PlayHost[]
---@param events moonherd.PlayStepEvents
function Run:run_once(step, hosts, events)
  local outcome
  for _, host in ipairs(hosts) do
    self:enter(step, host)
    if not outcome or outcome.status == "unreachable" then
      outcome = self:record(step, host, attempts.on_host(self, step, host))
      events:add(host, outcome)
    else
      host.working = false
      host:remember(step, outcome)
      if outcome.failed and not is_ignored(step, outcome) then
        self:fail(step, host, outcome)
      end
    end
  end
end

---@async
---@param step moonherd.PlayStep
---@param hosts moonherd.PlayHost[]
---@param events moonherd.PlayStepEvents
function Run:run_on_each(step, hosts, events)
  local throttle = step.scope.throttle
  local width = math.min(throttle or math.maxinteger, self.play.runtime.executor.concurrency)
  -- Under the strategy "free", hosts come to a step separately, and must share its throttle.
  self.throttles[step] = self.throttles[step] or throttle and fiber.limit(throttle)
  fiber.each(hosts, width, function(host, i)
    local _ <close> = self.throttles[step] and self.throttles[step]:acquire()
    if i > width or throttle then -- It has waited for others, which may have failed.
      self:stop_if_spent()
    end
    if self.machine:peek(host) == step then
      self:enter(step, host)
      events:add(host, self:record(step, host, attempts.on_host(self, step, host)))
    end
  end)
end

---Moves on the hosts that bypass the step, or for which its flush has a condition that is not met.
---@async
---@param step moonherd.PlayStep
---@param waiting moonherd.PlayHost[]
---@return moonherd.PlayHost[] others
function Run:bypass(step, waiting)
  local bypassed = {}
  fiber.each(waiting, self.play.runtime.executor.concurrency, function(host)
    local takes_part = not host:bypasses(step)
    if takes_part and step.flush then
      local ok, hold = fiber.try(attempts.conditions_hold, step.flush, host)
      takes_part = ok and hold
    end
    if not takes_part and self.machine:peek(host) == step then
      self.machine:advance(host)
    end
    bypassed[host] = not takes_part
  end)
  return tables.filter(waiting, function(host)
    return not bypassed[host]
  end)
end

---Runs a step on hosts that all have it next.
---@async
---@param step moonherd.PlayStep
---@param waiting moonherd.PlayHost[]
function Run:step(step, waiting)
  fiber.check()
  local hosts = (step.handler or step.scope.role_use) and self:bypass(step, waiting) or waiting
  if not hosts[1] then
    return
  end
  local events <close> = StepEvents.begin(self.play.runtime, step, hosts)
  ---@async
  local function work()
    local run = step.scope.run_once and self.run_once or self.run_on_each
    fiber.with({ span = events.id }, run, self, step, hosts, events)
  end
  if step.scope.in_always then
    fiber.shield(work, Run.ALWAYS_SECONDS)
  else
    work()
  end
end

---@param play moonherd.Play
---@param hosts moonherd.PlayHost[]
---@return moonherd.PlayRun
function Run.new(play, hosts)
  local self =
    { play = play, hosts = hosts, machine = Machine.new(play.root, hosts), throttles = {} }
  self.seen = setmetatable({}, {
    __index = function(seen, target) -- Delegates have theirs too.
      seen[target] = watching.draft(play.compiler.unchanged)
      return seen[target]
    end,
  })
  return setmetatable(self, Run)
end

return Run

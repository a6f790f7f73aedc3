---Runs steps on the hosts of one batch, and records what that means for each.
local Machine = require("moonherd.play.run.machine")
local StepReport = require("moonherd.play.run.step_report")
local attempts = require("moonherd.play.run.attempt")
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local judging = require("moonherd.play.run.outcome")
local selection = require("moonherd.play.compile.selection")
local tables = require("moonherd.base.tables")
local watching = require("moonherd.resource.converge.watching")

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
    count = count + (host:is_spared(step) and 0 or 1)
  end
  return count
end

---Leaves each host only its cleanup.
---@param finish_rescue boolean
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
---@param asked { notify: string[], steps: table[] }
function Run:grant(step, host, asked)
  local compiler = self.play.compiler
  if asked.steps[1] then
    local scope = tables.merge(step.scope, { added = true, conditions = {} })
    scope.run_once, scope.delegate_to = nil, nil
    local nodes = compiler:list(asked.steps, scope, "ctx:add")
    compiler:finish()
    self.machine:add(host, { selection.choose(self.play.runtime, { tasks = nodes }) })
  end
  self:notify(host, asked.notify)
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
  host.ctx.failed_step, host.ctx.error = step.name, outcome.error
  if host.recap.status ~= "failed" then -- What went wrong first matters most.
    host.recap.failed_step, host.recap.error = step.name, outcome.error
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
  return outcome.status == "failed" and step.ignore_errors
    or outcome.status == "unreachable" and step.ignore_unreachable
    or false
end

---@param step moonherd.PlayStep
---@param host moonherd.PlayHost
---@param outcome moonherd.StepOutcome
---@return moonherd.StepOutcome outcome
function Run:record(step, host, outcome)
  host.working = false
  if outcome.asked and not outcome.failed then
    local ok, err = xpcall(self.grant, errors.capture, self, step, host, outcome.asked)
    outcome = ok and outcome or judging.raised(host, err --[[@as moonherd.Error]])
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
  if host.recap.status == "never_started" and not step.gathers then
    host.recap.status = "stopped" -- Until it is known to have got through.
  end
end

---@async
---@param step moonherd.PlayStep
---@param hosts moonherd.PlayHost[]
---@param report moonherd.StepReport
function Run:run_once(step, hosts, report)
  local outcome
  for _, host in ipairs(hosts) do
    self:enter(step, host)
    if not outcome or outcome.status == "unreachable" then
      outcome = self:record(step, host, attempts.on_host(self, step, host))
      report:add(host, outcome)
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
---@param report moonherd.StepReport
function Run:run_on_each(step, hosts, report)
  local width = math.min(step.throttle or math.maxinteger, self.play.runtime.executor.concurrency)
  -- With more hosts than run at once, a stop must be able to keep the later ones from starting.
  local may_stop_midway = #hosts > width and (self.play.budget.limited or step.guarded)
  if attempts.is_one_action(step) and not may_stop_midway then
    for _, host in ipairs(hosts) do
      self:enter(step, host)
    end
    return attempts.on_all(self, step, hosts, function(host, outcome)
      report:add(host, self:record(step, host, outcome))
    end)
  end

  self.throttles[step] = self.throttles[step] or step.throttle and fiber.limit(step.throttle)
  fiber.each(hosts, width, function(host, i)
    local _ <close> = self.throttles[step] and self.throttles[step]:acquire()
    if i > width or step.throttle then
      self:stop_if_spent()
    end
    if self.machine:peek(host) == step then
      self:enter(step, host)
      local outcome = attempts.on_host(self, step, host)
      report:add(host, self:record(step, host, outcome))
    end
  end)
end

---Moves on the hosts that the step passes by unseen.
---@async
---@param step moonherd.PlayStep
---@param waiting moonherd.PlayHost[]
---@return moonherd.PlayHost[] others
function Run:pass_spared(step, waiting)
  if not (step.handler or step.once) then
    return waiting
  end
  return tables.filter(waiting, function(host)
    local spared = host:is_spared(step)
      or step.flush and attempts.check(step.flush.conditions, host)
    if spared then
      self.machine:advance(host)
    end
    return not spared
  end)
end

---Runs a step on hosts that all have it next.
---@async
---@param step moonherd.PlayStep
---@param waiting moonherd.PlayHost[]
function Run:step(step, waiting)
  fiber.check()
  local hosts = self:pass_spared(step, waiting)
  if not hosts[1] then
    return
  end
  local report <close> = StepReport.begin(self.play.runtime, step, hosts)
  ---@async
  local function work()
    local run = step.run_once and self.run_once or self.run_on_each
    fiber.with({ span = report.id }, run, self, step, hosts, report)
  end
  if step.in_always then
    fiber.shield(work, Run.ALWAYS_SECONDS)
  else
    work()
  end
end

---@param play moonherd.Play
---@param hosts moonherd.PlayHost[]
---@return moonherd.PlayRun
function Run.new(play, hosts)
  local self = { play = play, hosts = hosts, machine = Machine.new(play.root, hosts) }
  self.throttles = {}
  self.seen = setmetatable({}, {
    __index = function(seen, target) -- Delegates have theirs too.
      seen[target] = watching.draft(play.compiler.unchanged)
      return seen[target]
    end,
  })
  return setmetatable(self, Run)
end

return Run

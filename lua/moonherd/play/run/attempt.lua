---Does one step's work, with its retries. What it means for the host is `moonherd.play.run`'s part.
local applying = require("moonherd.resource.action")
local commands = require("moonherd.executor.actions.command")
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local judging = require("moonherd.play.run.outcome")
local parallel = require("moonherd.fiber.parallel")
local resources = require("moonherd.resource")
local schema = require("moonherd.play.compile.schema")
local tables = require("moonherd.base.tables")

local M = {}

local ask, judge, raised, settle = judging.ask, judging.judge, judging.raised, judging.settle

---@async
---@param run moonherd.PlayRun
---@param step moonherd.PlayStep
---@param body any A command, unless the step is of another kind: then resources.
---@param targets moonherd.Target[]
---@param env_vars table?
---@return moonherd.ResultSet
local function act(run, step, body, targets, env_vars)
  local opts = { description = step.name, run_as = step.run_as, timeout = step.timeout }
  opts.env_vars, opts.sensitive, opts.catch_errors = env_vars, step.sensitive, true
  if step.kind ~= "command" then
    return run.play.runtime.executor:run(applying.new(body, opts, run.seen), targets, opts)
  end
  for key in pairs(schema.COMMAND) do
    opts[key] = step[key]
  end
  opts.cwd = step.cwd
  return run.play.runtime.executor:run(commands.command(body, opts), targets, opts)
end

---@async
---@param run moonherd.PlayRun
---@param step moonherd.PlayStep
---@param host moonherd.PlayHost
---@param place moonherd.Target
---@param env_vars table?
---@return moonherd.StepOutcome
local function call(run, step, host, place, env_vars)
  local applied, changed = {}, false
  local function note(_, outcome)
    applied[#applied + 1], changed = outcome, changed or outcome.status == "changed"
  end
  ---@async
  ---@return moonherd.StepOutcome
  local function body()
    local value = applying.call(step.body, place, host.ctx)
    if applying.holds_resources(value) then
      return judging.of_result(step, host, act(run, step, value, { place }, env_vars)[1])
    end
    local says_changed = type(value) == "table" and value.changed == true
    return settle({ target = host.target, result = value }, says_changed and "changed" or "ok")
  end
  if not step.gathers then
    run.play.hand_over() -- As `ctx.hosts` and `ctx.batch`.
  end
  host.asked = { notify = {}, steps = {} }
  ---@async
  local ok, outcome = fiber.try(fiber.with, { run_as = step.run_as }, function()
    if step.timeout then
      return resources.observe(note, parallel.timeout, step.timeout, body)
    end
    return resources.observe(note, body)
  end)
  local asked = host.asked
  host.asked = nil
  outcome = ok and outcome or raised(host, outcome)
  outcome.changed = outcome.changed or changed
  outcome.applied, outcome.asked = applied, outcome.status ~= "skipped" and asked or nil
  return settle(outcome, outcome.status == "ok" and changed and "changed" or outcome.status)
end

---@async
---@param run moonherd.PlayRun
---@param step moonherd.PlayStep
---@param host moonherd.PlayHost
---@return moonherd.StepOutcome
local function once(run, step, host)
  local place, env_vars = host.target, step.env_vars
  if step.delegate_to then
    local named = step.delegate_to
    place = run.play.runtime.inventory:get_target(
      type(named) == "function" and named(host.target, host.ctx) or named
    )
    env_vars = tables.merge(env_vars, { MOONHERD_HOST = host.target.safe_name })
  end
  if step.kind == "function" then
    return judge(step, host, call(run, step, host, place, env_vars))
  end
  return judge(
    step,
    host,
    judging.of_result(step, host, act(run, step, step.body, { place }, env_vars)[1])
  )
end

---@async
---@param run moonherd.PlayRun
---@param step moonherd.PlayStep
---@param host moonherd.PlayHost
---@return moonherd.StepOutcome
local function with_retries(run, step, host)
  local retry = step.retry or { attempts = 1 }
  local attempts = retry.attempts or 3
  local attempt, earlier = 0, nil
  while true do
    attempt = attempt + 1
    local outcome = once(run, step, host)
    outcome.attempts, earlier = attempt, judging.carry_over(earlier, outcome)
    local err = outcome.error
    if
      outcome.skipped
      or outcome.status == "unreachable"
      or err and err.issue_code == "OUTCOME_UNKNOWN"
    then
      return outcome
    elseif ask(retry.done, not err, outcome, host.ctx) or run.play.runtime:is_noop() then
      return outcome
    elseif attempt >= attempts then
      local msg = ("Still not done after %d attempts"):format(attempts)
      outcome.error = err or errors.new("moonherd/retry-exhausted", msg, { attempts = attempts })
      return settle(outcome, "failed")
    end
    fiber.sleep(retry.delay or 1)
  end
end

---@async
---@param host moonherd.PlayHost
---@param fn async fun(...): moonherd.StepOutcome?
---@param ... any
---@return moonherd.StepOutcome?
local function guarded(host, fn, ...)
  local ok, outcome = fiber.try(fn, ...)
  return not ok and raised(host, outcome) or outcome
end

---@async
---@param conditions (boolean|moonherd.StepFunction)[]
---@param host moonherd.PlayHost
---@return moonherd.StepOutcome?
local function first_unmet(conditions, host)
  for _, condition in ipairs(conditions) do
    if not ask(condition, true, host.target, host.ctx) then
      return settle({ target = host.target }, "skipped")
    end
  end
end

---@async
---@param conditions (boolean|moonherd.StepFunction)[]
---@param host moonherd.PlayHost
---@return moonherd.StepOutcome? outcome Skipped or failed; nil if they all hold.
function M.check(conditions, host)
  return conditions[1] ~= nil and guarded(host, first_unmet, conditions, host) or nil
end

---@async
---@param run moonherd.PlayRun
---@param step moonherd.PlayStep
---@param host moonherd.PlayHost
---@return moonherd.StepOutcome
function M.on_host(run, step, host)
  return M.check(step.conditions, host) or assert(guarded(host, with_retries, run, step, host))
end

---@param step moonherd.PlayStep
---@return boolean shared Whether `on_all` can do it.
function M.is_one_action(step)
  return step.kind ~= "function" and not (step.retry or step.delegate_to or step.throttle)
end

---The same as `on_host` for each, as one action, which costs far less on many hosts.
---@async
---@param run moonherd.PlayRun
---@param step moonherd.PlayStep
---@param hosts moonherd.PlayHost[]
---@param take fun(host: moonherd.PlayHost, outcome: moonherd.StepOutcome) Called for each, in order.
function M.on_all(run, step, hosts, take)
  local unmet, targets = {}, {}
  for _, host in ipairs(hosts) do
    unmet[host] = M.check(step.conditions, host)
    targets[#targets + 1] = not unmet[host] and host.target or nil
  end
  local set, taken = act(run, step, step.body, targets, step.env_vars), 0
  local judged = step.changed_when ~= nil or step.failed_when ~= nil
  for _, host in ipairs(hosts) do
    local outcome = unmet[host]
    if not outcome then
      taken = taken + 1
      outcome = judging.of_result(step, host, set[taken])
      outcome = judged and guarded(host, judge, step, host, outcome) or outcome
    end
    take(host, outcome)
  end
end

return M

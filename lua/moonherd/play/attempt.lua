---Does one step's work and judges it. What that means for the host is `moonherd.play.run`'s part.
local commands = require("moonherd.executor.command")
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local parallel = require("moonherd.fiber.parallel")
local resources = require("moonherd.resource")
local results = require("moonherd.core.result")
local schema = require("moonherd.play.schema")
local tables = require("moonherd.base.tables")
local transports = require("moonherd.transport")

local M = {}

local Outcome = { __name = "moonherd.StepOutcome" }

local OWN_FIELDS = tables.set({ "result", "error", "attempts", "handled", "asked" })

function Outcome:__index(key)
  local result = rawget(self, "result")
  if not OWN_FIELDS[key] and (type(result) == "table" or results.is_result(result)) then
    return result[key]
  end
end

---@param outcome table
---@param status string
---@return moonherd.StepOutcome outcome
local function settle(outcome, status)
  outcome.status, outcome.skipped = status, status == "skipped"
  outcome.failed = status == "failed" or status == "unreachable"
  outcome.changed = status == "changed" or outcome.failed and rawget(outcome, "changed") or false
  return setmetatable(outcome, Outcome)
end

---@param err moonherd.Error
---@param target moonherd.Target
---@return boolean unreachable Whether it says only that this target could not be reached.
local function is_own_outage(err, target)
  local set = err.kind == "bolt/run-failure" and err.details.result_set
  local failed = set and #set.error_set == 1 and set.error_set[1]
  return failed and failed.target == target and failed.error.kind == transports.CONNECT_ERROR
end

---@param host moonherd.PlayHost
---@param err moonherd.Error
---@return moonherd.StepOutcome
local function raised(host, err)
  if err.kind == "moonherd/skipped-output" then -- A dry run cannot tell what would happen.
    return settle({ target = host.target }, "skipped")
  end
  local status = is_own_outage(err, host.target) and "unreachable" or "failed"
  return settle({ target = host.target, error = err }, status)
end

---@param test (boolean|moonherd.StepTest)?
---@param default any
---@param ... any
---@return boolean
local function ask(test, default, ...)
  if type(test) == "function" then
    return test(...) and true or false
  end
  return test == nil and default and true or test or false
end

---@param step moonherd.PlayStep
---@param host moonherd.PlayHost
---@param outcome moonherd.StepOutcome
---@return moonherd.StepOutcome outcome
local function judge(step, host, outcome)
  -- failed_when may excuse an exit code, but not work that never ran or never ended.
  local err = outcome.error
  if outcome.skipped or err and err.issue_code ~= "COMMAND_ERROR" then
    return outcome
  end
  outcome.changed = ask(step.changed_when, outcome.changed, outcome, host.ctx)
  if ask(step.failed_when, err, outcome, host.ctx) then
    outcome.error = err or errors.new("moonherd/failed-when", "The step's failed_when was true")
    return settle(outcome, "failed")
  end
  outcome.error = nil
  return settle(outcome, outcome.changed and "changed" or "ok")
end

---@param step moonherd.PlayStep
---@param host moonherd.PlayHost
---@param result moonherd.Result
---@return moonherd.StepOutcome
local function outcome_of(step, host, result)
  local err = result.error
  local changed = step.kind == "command" and not result.skipped and result.exit_code ~= nil
    or result.changed == true
  local status = result.skipped and "skipped" or changed and "changed" or "ok"
  if err then
    status = err.kind == transports.CONNECT_ERROR and result.target == host.target and "unreachable"
      or "failed"
  end
  return settle({ target = host.target, result = result, error = err, changed = changed }, status)
end

---@async
---@param runtime moonherd.Runtime
---@param step moonherd.PlayStep
---@param targets moonherd.Target[]
---@param env_vars table?
---@return moonherd.ResultSet
local function act(runtime, step, targets, env_vars)
  local opts =
    { description = step.name, run_as = step.run_as, timeout = step.timeout, catch_errors = true }
  if step.kind == "resources" then
    return runtime.executor:run(
      require("moonherd.resource.action").new(step.body, opts),
      targets,
      opts
    )
  end
  for key in pairs(schema.COMMAND) do
    opts[key] = step[key]
  end
  opts.env_vars, opts.cwd = env_vars, step.cwd
  return runtime.executor:run(commands.command(step.body, opts), targets, opts)
end

---@async
---@param step moonherd.PlayStep
---@param host moonherd.PlayHost
---@param place moonherd.Target
---@return moonherd.StepOutcome
local function call(step, host, place)
  local changed, asked = false, { notify = {}, steps = {} }
  host.asked = asked
  ---@async
  local function body()
    return resources.observe(function(_, applied)
      changed = changed or applied.status == "changed"
    end, step.body, place, host.ctx)
  end
  ---@async
  local ok, value = fiber.try(fiber.with, { run_as = step.run_as }, function()
    if step.timeout then
      return parallel.timeout(step.timeout, body)
    end
    return body()
  end)
  host.asked = nil
  local outcome = not ok and raised(host, value)
  if outcome then
    outcome.changed = changed
    return outcome
  end
  changed = changed or type(value) == "table" and value.changed == true
  return settle(
    { target = host.target, result = value, asked = asked },
    changed and "changed" or "ok"
  )
end

---@async
---@param runtime moonherd.Runtime
---@param step moonherd.PlayStep
---@param host moonherd.PlayHost
---@return moonherd.StepOutcome
local function once(runtime, step, host)
  local place, env_vars = host.target, step.env_vars
  if step.delegate_to then
    local named = step.delegate_to
    place = runtime.inventory:get_target(
      type(named) == "function" and named(host.target, host.ctx) or named
    )
    env_vars = tables.merge(env_vars, { MOONHERD_HOST = host.target.safe_name })
  end
  if step.kind == "function" then
    return judge(step, host, call(step, host, place))
  end
  return judge(step, host, outcome_of(step, host, act(runtime, step, { place }, env_vars)[1]))
end

---@async
---@param runtime moonherd.Runtime
---@param step moonherd.PlayStep
---@param host moonherd.PlayHost
---@return moonherd.StepOutcome
local function with_retries(runtime, step, host)
  local retry = step.retry or { attempts = 1 }
  local attempts = retry.attempts or 3
  local attempt = 0
  while true do
    attempt = attempt + 1
    local outcome = once(runtime, step, host)
    outcome.attempts = attempt
    local err = outcome.error
    if
      outcome.skipped
      or outcome.status == "unreachable"
      or err and err.issue_code == "OUTCOME_UNKNOWN"
    then
      return outcome
    elseif ask(retry.done, not err, outcome, host.ctx) or runtime:is_noop() then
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
---@param runtime moonherd.Runtime
---@param step moonherd.PlayStep
---@param host moonherd.PlayHost
---@return moonherd.StepOutcome
function M.on_host(runtime, step, host)
  return M.check(step.conditions, host) or assert(guarded(host, with_retries, runtime, step, host))
end

---@param step moonherd.PlayStep
---@return boolean shared Whether `on_all` can do it.
function M.is_one_action(step)
  return step.kind ~= "function" and not (step.retry or step.delegate_to or step.throttle)
end

---The same as `on_host` for each, as one action, which costs far less on many hosts.
---@async
---@param runtime moonherd.Runtime
---@param step moonherd.PlayStep
---@param hosts moonherd.PlayHost[]
---@return moonherd.StepOutcome[]
function M.on_all(runtime, step, hosts)
  local outcomes, targets, positions = {}, {}, {}
  for i, host in ipairs(hosts) do
    outcomes[i] = M.check(step.conditions, host) or false
    if not outcomes[i] then
      targets[#targets + 1], positions[#positions + 1] = host.target, i
    end
  end
  local judged = step.changed_when ~= nil or step.failed_when ~= nil
  for n, result in ipairs(act(runtime, step, targets, step.env_vars)) do
    local host = hosts[positions[n]]
    local outcome = outcome_of(step, host, result)
    outcomes[positions[n]] = judged and guarded(host, judge, step, host, outcome) or outcome
  end
  return outcomes
end

M.failure = raised

return M

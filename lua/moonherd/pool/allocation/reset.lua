---Runs the plan that cleans a host for its next owner. That owner has booked the host by then, so
---the plan runs however the last allocation ended, and nobody else is on the host meanwhile.
local closer = require("moonherd.base.closer")
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local records = require("moonherd.pool.hosts.records")
local results = require("moonherd.core.result")
local stores = require("moonherd.store")
local tables = require("moonherd.base.tables")
local targets = require("moonherd.pool.hosts.targets")

local M = {}

---By host: true, or why its reset failed.
---@alias moonherd.ResetOutcomes table<string, true|string>

local CLEAN = [[
  UPDATE pool_hosts SET used = 0 WHERE name IN (
    SELECT host FROM pool_allocations WHERE host = ? AND lease = ? AND state = 'resetting')]]
local FINISH = [[
  UPDATE pool_allocations SET state = 'creating' WHERE host = ? AND lease = ? AND state = 'resetting']]
local DROP = "DELETE FROM pool_allocations WHERE host = ? AND lease = ? AND state = 'resetting'"
local QUARANTINE = [[
  UPDATE pool_hosts SET trouble = 'quarantined', message = ? WHERE name IN (
    SELECT host FROM pool_allocations WHERE host = ? AND lease = ? AND state = 'resetting')]]

---The borrower's `--tags` or `--limit` would skip parts of the plan, which would then succeed.
---@param borrower moonherd.Runtime
---@return moonherd.Runtime
local function separate_instance(borrower)
  local runtime = borrower:sibling()
  require("moonherd.transport").inherit(runtime, borrower)
  ---@param event moonherd.LogEvent
  runtime.events:subscribe(function(event)
    borrower.events:log(event.level, event.message)
  end, { "log" })
  return runtime
end

---A plan that is missing or has a mistake is this controller's fault, so it raises and blames no host.
---@async
---@param runtime moonherd.Runtime
---@param claim moonherd.PoolClaim
---@param host moonherd.PoolHost
---@return true|string outcome
local function reset_host(runtime, claim, host)
  local plans = require("moonherd.plan")
  local definition = require("moonherd.plan.definition")
  local name = host.labels[records.RESET_LABEL]
  if not name then
    return true -- The label has been removed since the host was booked.
  end
  local plan = plans.load(runtime, name, claim.herd)
  local parameter = definition.targets_parameter(plan)
  if not parameter then
    errors.raise("moonherd/pool-refused", ("The reset plan %s has no 'targets'"):format(name))
  end
  local target = targets.get(runtime, host)
  local params = { [parameter] = { target } }
  definition.bind(runtime, plan, params)
  local _ <close> = claim.renewal and claim.renewal:guard_briefly(target, host.name)
  local ok, value = fiber.try(plans.run, runtime, plan, params)
  if not ok and value.kind == errors.MISTAKE then
    error(value)
  elseif ok and results.is_set(value) and not value.ok then
    value = value.error_set[1].error
  elseif ok and not errors.is(value) then
    return true
  end
  local why = require("moonherd.secrets.redact").text(value.msg)
  return ("Its reset plan %s failed"):format(name) .. (stores.is_text(why) and ": " .. why or "")
end

---@async
---@param claim moonherd.PoolClaim
---@param hosts moonherd.PoolHost[] As loaded.
---@return moonherd.ResetOutcomes
function M.run(claim, hosts)
  local runtime = separate_instance(claim.runtime)
  ---@async
  local _ <close> = closer(function()
    fiber.shield(function()
      runtime:close()
    end)
  end)
  local blank = tables.convert(fiber.context(), function()
    return false
  end)
  local context = tables.merge(blank, { runtime = runtime, directory = runtime.project.directory })
  local outcomes = {}
  fiber.with(context, fiber.each, hosts, runtime.executor.concurrency, function(host)
    local outcome = reset_host(runtime, claim, host)
    if outcome ~= true then
      claim.runtime.events:log("warn", ("%s is quarantined. %s"):format(host.name, outcome))
    end
    outcomes[host.name] = outcome
  end)
  return outcomes
end

---An outcome counts only while the booking lasts, as another owner may have had the host since.
---@param transaction moonherd.Transaction
---@param claim moonherd.PoolClaim
---@param outcomes moonherd.ResetOutcomes
function M.record(transaction, claim, outcomes)
  for name, outcome in pairs(outcomes) do
    if outcome == true then
      transaction:queue(CLEAN, name, claim.token)
      transaction:queue(FINISH, name, claim.token)
    else
      transaction:queue(QUARANTINE, outcome, name, claim.token)
      transaction:queue(DROP, name, claim.token)
    end
  end
end

return M

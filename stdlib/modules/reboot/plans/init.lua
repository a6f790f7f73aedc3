local herd = require("moonherd")

---@param default integer
---@param description string
local function seconds(default, description)
  return { type = "Integer[0]", default = default, description = description }
end

---@param result moonherd.Result
---@return moonherd.Result result As plans written for Bolt expect it.
local function summarise(result)
  if result.skipped then
    return result
  end
  local text = result.ok and "rebooted" or "failed to reboot"
  return herd.result(result.target, { _output = text, _error = result.error })
end

return herd.plan({
  description = "Reboot targets, and wait until they are back",
  parameters = {
    targets = { type = "TargetSpec" },
    message = {
      type = "Optional[String]",
      description = "What to tell the users who are logged in",
    },
    reboot_delay = seconds(1, "Seconds before the reboot"),
    disconnect_wait = seconds(10, "Seconds that they may take to go down"),
    reconnect_timeout = seconds(180, "Seconds that they may take to come back"),
    retry_interval = seconds(1, "Seconds between two tries"),
    fail_plan_on_errors = { type = "Boolean", default = true },
  },
  ---@async
  run = function(params)
    herd.sleep(params.reboot_delay)
    local has_message = type(params.message) == "string"
    local rebooted = herd.reboot(params.targets, {
      command = has_message and { "shutdown", "-r", "--", "now", params.message } or nil,
      wait_time = params.disconnect_wait + params.reconnect_timeout,
      retry_interval = params.retry_interval,
      catch_errors = true,
    })
    local results = {}
    for i, result in ipairs(rebooted) do
      results[i] = summarise(result)
    end
    local set = herd.result_set(results)
    if params.fail_plan_on_errors and not set.ok then
      herd.fail_plan(
        "One or more targets failed to reboot within the allowed wait time",
        "bolt/reboot-failed",
        { action = "plan/reboot", result_set = set, failed_targets = set.error_set.targets }
      )
    end
    return set
  end,
})

---What the commands that run one action share.
local Tally = require("moonherd.cli.run.tally")
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local inputs = require("moonherd.cli.parse.inputs")
local kinds = require("moonherd.cli.parse.kinds")
local rerun = require("moonherd.cli.run.rerun")

local M = {}

---@type moonherd.Flag
M.ENV_VAR = {
  name = "env-var",
  value = "NAME=VALUE",
  many = true,
  kind = kinds.assignment,
  secret = "values",
  help = "Set an environment variable; may repeat",
}

---@param call moonherd.Call
---@return false? capture Output that is shown only as it comes need not be kept, and may be endless.
function M.capture(call)
  local display = call.display
  if call.runtime.config.stream and not call.json and (display.fold or not display.verbose) then
    return false
  end
end

---Runs the action on the chosen targets, and reports on it even if it is cancelled.
---@async
---@param call moonherd.Call
---@param act async fun(targets: moonherd.Target[], opts: table): moonherd.ResultSet
---@return boolean succeeded
function M.perform(call, act)
  local env_vars = call.flags.env_var and inputs.to_map(call.flags.env_var, "environment variable")
  local targets = call:targets()
  local events = call.runtime.events
  if not targets[1] then
    events:log("warn", "No target was chosen")
  end
  if call.json then
    call.json:open_items()
  end
  local step, finish -- The action's own, not those of what it runs within itself.
  ---@param event moonherd.StepStartEvent|moonherd.NodeResultEvent|moonherd.StepFinishEvent
  events:subscribe(function(event)
    if event.type == "step_start" and not (event.parent or event.quiet) then
      step = event.id
    elseif event.type == "step_finish" and event.id == step then
      finish = event
    elseif event.type == "node_result" and event.step == step and call.json then
      call.json:item(event.result --[[@as moonherd.Result]])
    end
  end, { "step_start", "node_result", "step_finish" })

  local opts = { catch_errors = true, timeout = call.flags.timeout, env_vars = env_vars }
  local ok, outcome = xpcall(act, errors.capture, targets, opts)
  if not ok and not (finish and fiber.cancelled()) then
    error(outcome)
  end
  local set = ok and outcome or assert(finish).result
  local seconds = finish and finish.duration or 0
  if call.json then
    call.json:close_items(seconds)
  else
    call.display:summary(set, seconds)
  end
  rerun.save(call, Tally.new():add(set), targets)
  return set.ok
end

return M

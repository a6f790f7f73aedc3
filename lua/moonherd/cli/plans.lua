---`plan run` and `plan show`.
local catalog = require("moonherd.cli.catalog")
local definition = require("moonherd.plan.definition")
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local inputs = require("moonherd.cli.inputs")
local plans = require("moonherd.plan")
local rerun = require("moonherd.cli.rerun")
local results = require("moonherd.core.result")
local tables = require("moonherd.base.tables")

local M = {}

---@param plan moonherd.Plan
---@return table<string, table> parameters By name.
local function parameters_of(plan)
  local by_name = {}
  for _, parameter in ipairs(plan.parameters) do
    by_name[parameter.name] = parameter
  end
  return by_name
end

---Gives the chosen targets to the parameter that takes them.
---@async
---@param call moonherd.Call
---@param plan moonherd.Plan
---@param params table
---@return moonherd.Target[] targets
local function fill_targets(call, plan, params)
  local name = definition.targets_parameter(plan)
  if not name then
    call.refuse(
      "The plan %s cannot be given targets: it needs one parameter for them, either 'targets' of "
        .. "type TargetSpec or 'nodes'. --limit narrows any plan.",
      plan.name
    )
  elseif params[name] ~= nil then
    call.refuse("The plan's targets are given twice: by a flag, and as '%s'.", name)
  end
  local targets = call:targets()
  -- As in Bolt, the plan gets the text.
  params[name] = call.flags.targets and table.concat(call.flags.targets, ",") or targets
  return targets
end

---@async
---@param call moonherd.Call
---@return boolean? succeeded
function M.run(call)
  local runtime = call.runtime
  local plan = plans.load(runtime, call.arguments.plan)
  local params = inputs.parameters(call, function(texts)
    local declared, values = parameters_of(plan), {}
    for name, text in pairs(texts) do
      local type = definition.type_of(runtime, plan, declared[name] or {})
      values[name] = require("moonherd.base.types").from_cli(text, type)
    end
    return values
  end)
  local targets = (call.flags.targets or call.flags.rerun) and fill_targets(call, plan, params)
    or {}

  local tally, steps = rerun.tally(), {}
  runtime.events:subscribe(function(event)
    tally:add(event.result)
    steps[#steps + 1] = fiber.cancelled() and event.result or nil
  end, { "step_finish" })
  local timeout = call.flags.timeout
  local ok, in_time, value =
    xpcall(fiber.within, errors.capture, timeout, plans.run, runtime, plan, params, {})
  local err = not ok and in_time --[[@as moonherd.Error]] or nil
  if ok and not in_time then
    local msg = ("The plan timed out after %g seconds"):format(timeout)
    err = errors.new("moonherd/timeout", msg, { timeout = timeout })
  end

  if err and tally.names[1] then
    tally:blame(err)
    for _, target in ipairs(targets) do
      tally:note(target, tally.ok[target.safe_name] or false)
    end
  elseif results.is_set(value) then
    tally = rerun.tally():add(value)
  end
  tally:save(call, targets[1] ~= nil and (err ~= nil or results.is_set(value)))

  if err then
    local stopped = {}
    for _, set in ipairs(steps) do
      tables.extend(stopped, set.results)
    end
    if stopped[1] and (fiber.cancelled() or ok) then -- Say how far the cut-off steps had come.
      err.details.result_set = results.set(stopped)
    end
    error(err)
  elseif call.json then
    call.json:value(value)
  elseif value == nil or value == call.herd.null then
    call.display:print("Plan completed successfully with no result")
  else
    call.display:value(value)
  end
end

---@async
---@param call moonherd.Call
function M.show(call)
  if not call.arguments.plan then
    return catalog.list(call, "plan", plans.list(call.runtime))
  end
  local plan, shown, data = plans.load(call.runtime, call.arguments.plan), {}, {}
  for name, parameter in pairs(parameters_of(plan)) do
    local type, default = tostring(parameter.type or "Any"), parameter.default
    local is_secret = type:find("^Sensitive") ~= nil
    default = is_secret and default ~= nil and call.herd.sensitive(default) or default
    shown[name] = { type = type, description = parameter.description, default = default }
    data[name] = { type = type, description = parameter.description, sensitive = is_secret }
    data[name].default_value = default
  end
  local module_dir = plan.file:match("^(.*)/plans/")
  local about = { name = plan.name, description = plan.description or call.herd.null }
  about.parameters, about.private, about.module_dir = data, plan.private or false, module_dir
  catalog.describe(call, about, {
    name = plan.name,
    description = plan.description,
    command = "moonherd plan run " .. call.arguments.plan,
    parameters = shown,
    place = module_dir and { "Module", module_dir } or { "File", plan.file },
  })
end

return M

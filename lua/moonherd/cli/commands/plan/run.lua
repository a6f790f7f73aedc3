---`plan run` and `plan show`.
local Tally = require("moonherd.cli.run.tally")
local catalog = require("moonherd.cli.catalog")
local definition = require("moonherd.plan.definition")
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local inputs = require("moonherd.cli.parse.inputs")
local plans = require("moonherd.plan")
local rerun = require("moonherd.cli.run.rerun")
local results = require("moonherd.core.result")
local tables = require("moonherd.base.tables")

local M = {}

---@param plan moonherd.Plan|moonherd.Stack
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
  if not name and not call.flags.targets then -- It names its own, so a rerun can only narrow them.
    local targets = call:targets()
    local is_chosen = tables.set(targets)
    -- Not as the limit, which would bar the load balancer that the failed run had called on.
    function call.runtime.config.where(target)
      return is_chosen[target]
    end
    return targets
  elseif not name then
    return call.refuse(
      "The plan %s cannot be given targets: it needs one parameter for them, either 'targets' of "
        .. "type TargetSpec or 'nodes'. --limit narrows any plan.",
      plan.name
    )
  elseif params[name] ~= nil then
    call.refuse("The plan's targets are given twice: by a flag, and as '%s'.", name)
  end
  local targets = call:targets()
  if call.flags.rerun then
    local inventory = call.runtime.inventory
    inventory.cuts:note_read(targets, inventory:lookup(rerun.read(call, call.flags.rerun)))
  end
  -- As in Bolt, the plan gets the text.
  params[name] = call.flags.targets and table.concat(call.flags.targets, ",") or targets
  return targets
end

---@async
---@param call moonherd.Call
---@param plan moonherd.Plan
---@param params table
---@return moonherd.Target[] targets Those given as a parameter, if they are known.
local function named_targets(call, plan, params)
  local inventory = call.runtime.inventory
  ---@async
  local known, targets = pcall(function()
    return inventory:get_targets(params[definition.targets_parameter(plan)] or {})
  end)
  return known and targets or {}
end

---@param call moonherd.Call
---@param plan moonherd.Plan|moonherd.Stack
---@return table<string, any>
function M.read_parameters(call, plan)
  local declared = parameters_of(plan)
  ---@param name string
  local function type_of(name)
    return definition.type_of(call.runtime, plan, declared[name] or {})
  end
  local params = inputs.parameters(call, function(texts)
    for name, text in pairs(texts) do
      texts[name] = require("moonherd.schema.types").from_cli(text, type_of(name))
    end
    return texts
  end)
  for name, value in pairs(params) do
    if value ~= call.herd.null and (type_of(name) or {}).sensitive then
      params[name] = call.herd.sensitive(value)
    end
  end
  return params
end

---Runs the plan under `--timeout`. If it is cut short, the error has the Results of the steps that
---were running, to say how far they had come.
---@async
---@param call moonherd.Call
---@param plan moonherd.Plan
---@param params table
---@return any value
local function run_in_time(call, plan, params)
  local runtime, timeout, cut = call.runtime, call.flags.timeout, {}
  local plan_reason
  runtime.events:subscribe(function(event)
    local reason = fiber.cancelled()
    if reason then
      cut[reason] = tables.extend(cut[reason] or {}, event.result.results)
    end
  end, { "step_finish" })
  ---@async
  local in_time, ok, value = fiber.within_clock(timeout, function()
    local succeeded, outcome = xpcall(plans.run, errors.capture, runtime, plan, params)
    plan_reason = fiber.cancelled()
    return succeeded, outcome
  end)
  if cut[plan_reason] then
    plan_reason.details.result_set = results.set(cut[plan_reason])
  end
  if not (in_time and ok) then
    error(plan_reason or value)
  end
  return value
end

---@async
---@param call moonherd.Call
function M.run(call)
  local plan = plans.load(call.runtime, call.arguments.plan, call.herd)
  local params = M.read_parameters(call, plan)
  local typed = params[definition.targets_parameter(plan)]
  if type(typed) == "string" and require("moonherd.cli.parse.parser").is_blank(typed) then
    call.refuse("The plan's targets are blank.")
  end
  local targets = (call.flags.targets or call.flags.rerun) and fill_targets(call, plan, params)

  ---@async
  function call.intended()
    return targets or named_targets(call, plan, params)
  end

  local tally = Tally.new()
  call.runtime.events:subscribe(function(event)
    tally:add(event.result)
  end, { "step_finish", "play_finish" })
  local ok, value = xpcall(run_in_time, errors.capture, call, plan, params)
  tally = tally:within(call.intended(), not ok)
  if not ok then
    rerun.save(call, tally:blame(value), targets)
    error(value)
  elseif results.is_set(value) then
    rerun.save(call, Tally.new():add(value), targets)
  else
    rerun.save(call, tally, call.display.shown[value] and targets)
  end

  if call.json then
    call.json:value(value)
  elseif value == nil or value == call.herd.null then
    call.display:print("Plan completed successfully with no result")
  elseif not call.display.shown[value] or results.is_result(value) then -- A play shows its recap.
    call.display:value(value)
  end
end

---@async
---@param call moonherd.Call
function M.show(call)
  if not call.arguments.plan then
    return catalog.list(call, "plan", plans.list(call.runtime, call.herd))
  end
  local plan, shown, data = plans.load(call.runtime, call.arguments.plan, call.herd), {}, {}
  for name, parameter in pairs(parameters_of(plan)) do
    local type, default = tostring(parameter.type or "Any"), parameter.default
    local is_secret = (definition.type_of(call.runtime, plan, parameter) or {}).sensitive or false
    default = is_secret and default ~= nil and call.herd.sensitive(default) or default
    shown[name] = { type = type, description = parameter.description, default = default }
    data[name] = { type = type, description = parameter.description, sensitive = is_secret }
    data[name].default_value = default
  end
  local module_dir = plan.file:match("^(.*)/plans/")
  local about = { name = plan.name, description = plan.description or call.herd.null }
  about.docstring, about.summary = about.description, call.herd.null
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

---Defining plans, running them, and their errors.
local Runtime = require("moonherd.runtime")
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local options = require("moonherd.schema.options")
local tables = require("moonherd.base.tables")

---@class moonherd.Herd
local herd = {}

---Defines a plan. A plan's file returns this.
---@param spec moonherd.PlanSpec
---@return moonherd.Plan
function herd.plan(spec)
  return (require("moonherd.plan.definition").new(spec))
end

local RUN_PLAN = { run_as = options.string, noop = options.boolean, catch_errors = options.boolean }

---@param value any
---@return boolean
local function is_targets(value)
  if type(value) ~= "table" then
    return value ~= nil
  end
  local meta = getmetatable(value)
  return value[1] ~= nil or (meta and meta.__index) ~= nil
end

---Runs another plan and returns its value. The targets may be left out; they go to its parameter
---`targets` or `nodes`.
---@async
---@param name string|moonherd.Plan A name, or a path relative to the present plan.
---@param targets moonherd.TargetSpec?
---@param params table<string, any>?
---@param opts moonherd.RunPlanOpts?
---@return any value
---@overload async fun(name: string|moonherd.Plan, params: table<string, any>?, opts: moonherd.RunPlanOpts?): any
function herd.run_plan(name, targets, params, opts)
  if opts == nil and not is_targets(targets) and (targets ~= nil or params == nil) then
    -- The targets were left out, so each argument is one place early.
    opts = params
    params = targets --[[@as table]]
    targets = nil
  end
  local definition = require("moonherd.plan.definition")
  local plans = require("moonherd.plan")
  local runtime = Runtime.current()
  local plan = name
  options.expect("run_plan", "the parameters", params or {}, options.table)
  opts = options.check("run_plan", opts, RUN_PLAN)
  if not definition.is(name) then
    options.expect("run_plan", "the name", name, options.string)
    plan = plans.load(runtime, name --[[@as string]], require("moonherd"))
  end
  ---@cast plan moonherd.Plan
  if targets ~= nil then
    local parameter = definition.targets_parameter(plan)
    if not parameter then
      errors.misuse("%s has no parameter 'targets' or 'nodes' to take the targets", plan.name)
    elseif params and params[parameter] ~= nil then
      errors.misuse("run_plan: the targets are given twice, also as parameter '%s'", parameter)
    end
    params = tables.merge(params, { [parameter] = targets })
  end
  return (plans.run(runtime, plan, params, opts))
end

---Ends the plan with an error.
---@param msg string|moonherd.Error
---@param kind string? By default "bolt/plan-failure".
---@param details table?
---@param issue_code string?
function herd.fail_plan(msg, kind, details, issue_code)
  if errors.is(msg) then
    error(errors.locate(msg --[[@as moonherd.Error]]))
  end
  options.expect("fail_plan", "the message", msg, options.text)
  options.expect("fail_plan", "the kind", kind or "", options.string)
  options.expect("fail_plan", "the details", details or {}, options.table)
  errors.raise(kind or "bolt/plan-failure", tostring(msg), tables.merge(details), issue_code)
end

---Calls `fn` and returns its values, or the Error that it raises if that is of one of the kinds
---(without kinds, of any). Mistakes in the code and cancellation pass through.
---@async
---@param kinds (string|string[])?
---@param fn async fun(): ...
---@return any ...
---@overload async fun(fn: async fun(): ...): ...
function herd.catch_errors(kinds, fn)
  if type(kinds) == "function" then
    return herd.catch_errors(fn --[[@as any]], kinds)
  end
  options.expect("catch_errors", "the kinds", kinds or {}, options.strings)
  local outcome =
    table.pack(fiber.try(options.expect("catch_errors", "the work", fn, options.func)))
  if outcome[1] then
    return table.unpack(outcome, 2, outcome.n)
  end
  local err = outcome[2]
  local listed = kinds and tables.set(tables.to_list(kinds))[err.kind]
  if listed or (not kinds and err.kind ~= errors.MISTAKE) then
    return err
  end
  error(err)
end

---Tells whether a value is an Error, as `catch_errors` returns them.
---@param value any
---@return boolean
function herd.is_error(value)
  return errors.is(value)
end

return herd

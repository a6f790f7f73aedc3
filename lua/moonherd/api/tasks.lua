---Bolt tasks.
local Runtime = require("moonherd.runtime")
local jobs = require("moonherd.executor.job")
local options = require("moonherd.schema.options")
local support = require("moonherd.api.support")
local tables = require("moonherd.base.tables")

---@class moonherd.Herd
local herd = {}

---@class moonherd.Target
local Target = support.Target

local RUN_TASK = tables.merge(jobs.ACTION, { noop = options.boolean })
for _, name in ipairs({ "env_vars", "cwd", "tty", "on_output", "output_limit" }) do
  RUN_TASK[name] = jobs.PROCESS[name]
end

---@async
---@param verb string
---@param name string
---@param spec moonherd.TargetSpec
---@param given moonherd.TaskParameters
---@param opts moonherd.TaskOpts?
---@return moonherd.ResultSet
local function run(verb, name, spec, given, opts)
  options.expect(verb, "the task's name", name, options.string)
  opts = options.check(verb, opts, RUN_TASK)
  ---@async
  return support.run_for(verb, spec, opts, function(targets)
    local task = require("moonherd.executor.actions.task")
    return task.action(Runtime.current(), name, targets, given, opts)
  end)
end

---Runs a module's task. Its parameters are checked before any target is touched. In a dry run, a
---task that supports no-op gets `_noop`, and any other is skipped.
---@async
---@param name string "module::task", or "module" for its `init` task.
---@param targets moonherd.TargetSpec
---@param params table<string, any>? JSON's kinds of data, and sensitive values.
---@param opts moonherd.TaskOpts?
---@return moonherd.ResultSet results Each `value` is the object that the task printed.
function herd.run_task(name, targets, params, opts)
  options.refuse_description("run_task", params)
  params = options.expect("run_task", "the parameters", params or {}, options.table)
  return run("run_task", name, targets, params, opts)
end

---Runs a task with each target's own parameters. Wrong ones fail only that target.
---@async
---@param name string
---@param targets moonherd.TargetSpec
---@param params_of async fun(target: moonherd.Target): table<string, any>
---@param opts moonherd.TaskOpts?
---@return moonherd.ResultSet
function herd.run_task_with(name, targets, params_of, opts)
  options.expect("run_task_with", "the third argument", params_of, options.func)
  return run("run_task_with", name, targets, params_of, opts)
end

---`herd.run_task` on this target.
---@async
---@param name string
---@param params table<string, any>?
---@param opts moonherd.TaskOpts?
---@return moonherd.Result
function Target:run_task(name, params, opts)
  return support.on_target(self, herd.run_task, name, self, params, opts)
end

return herd

---The inventory's `task` plugin: the `value` that a task prints on the controller.
local errors = require("moonherd.base.errors")
local jobs = require("moonherd.executor.job")
local sensitive = require("moonherd.secrets.sensitive")
local support = require("moonherd.inventory.plugins.support")
local tasks = require("moonherd.executor.actions.task")

---@class moonherd.TaskPlugin: moonherd.BuiltInPlugin
local M = { options = { task = support.TEXT, parameters = { values = {} } }, cacheable = true }

---The inventory may be what is asking, so its own `localhost` is not used.
---@param runtime moonherd.Runtime
---@return moonherd.Target
local function new_controller(runtime)
  return require("moonherd.inventory.target").detached(runtime.inventory, "localhost", {})
end

---Nothing is published, since the answer may be a secret.
---@async
---@param runtime moonherd.Runtime
---@param name string
---@param parameters table
---@return table value What the task printed.
function M.run(runtime, name, parameters)
  local executor = runtime.executor
  local controller = runtime:part(new_controller)
  local action = tasks.action(runtime, name, { controller }, parameters, {})
  action.metaparameters._noop = nil
  action.metaparameters._boltdir = runtime.project.directory
  local outcome = executor:using(controller, action.perform, controller, jobs.new(executor, {}))
  if outcome.error then
    error(errors.new(outcome.error.kind, outcome.error.msg))
  end
  return outcome.value
end

---@async
---@param runtime moonherd.Runtime
---@param name string
---@param parameters table
---@return any value The task's `value`, or its `_sensitive` as a secret.
function M.value(runtime, name, parameters)
  local printed = M.run(runtime, name, parameters)
  if printed.value == nil and not sensitive.is(printed._sensitive) then
    support.fail("the task %s printed no JSON object with a 'value'", name)
  end
  return printed.value == nil and printed._sensitive or printed.value
end

---@async
function M.resolve_reference(runtime, arguments)
  return M.value(runtime, support.need(arguments, "task"), arguments.parameters or {})
end

return M

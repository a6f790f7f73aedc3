---What the areas of the API share.
local Runtime = require("moonherd.runtime")
local errors = require("moonherd.base.errors")
local targets = require("moonherd.inventory.target")

local M = {}

---The methods of every Target. An area adds its own.
---@class moonherd.Target
M.Target = targets.methods

---Runs an action on the targets that `spec` names, in the current instance.
---@async
---@param action moonherd.Action
---@param spec moonherd.TargetSpec
---@param opts moonherd.ActionOpts Already checked.
---@return moonherd.ResultSet
function M.run(action, spec, opts)
  if spec == nil then
    return errors.misuse("%s: the targets are missing", action.verb)
  end
  local runtime = Runtime.current()
  return runtime.executor:run(action, runtime.inventory:get_targets(spec), opts)
end

---Calls `fn` in the instance that the target belongs to, and gives the one Result of its set.
---@async
---@param target moonherd.Target
---@param fn async fun(...): moonherd.ResultSet
---@param ... any
---@return moonherd.Result
function M.on_target(target, fn, ...)
  if not targets.is(target) then
    errors.misuse("call a target's actions with a colon, as in target:run_command(...)")
  end
  return target.runtime:enter(fn, ...)[1]
end

return M

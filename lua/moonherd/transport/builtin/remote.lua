---Targets that run nothing themselves, such as switches and APIs. Their tasks run on a proxy.
local errors = require("moonherd.base.errors")
local options = require("moonherd.transport.options")
local transports = require("moonherd.transport")

---@async
---@param target moonherd.Target
---@param runtime moonherd.Runtime
---@return moonherd.Target
local function proxy_of(target, runtime)
  local name = target.transport_config["run-on"]
  local found = runtime.inventory:get_targets(name)
  local why
  if #found ~= 1 then
    why = ("it names %d targets"):format(#found)
  elseif transports.get(runtime, found[1].transport).batch then
    why = ("its transport, %s, has no shell"):format(found[1].transport)
  end
  if why then
    local msg = ("%s is not a valid run-on target for %s: %s"):format(name, target.safe_name, why)
    error(errors.new("bolt/invalid-remote-target", msg))
  end
  return found[1]
end

---@type moonherd.BuiltinTransport
return {
  options = { ["run-on"] = options.default(options.TEXT, "localhost"), password = options.SECRET },
  any_options = true,

  ---@async
  batch = function(action, targets, job, report, runtime)
    local target = targets[1]
    if action.name ~= "task" then
      local msg = ("%s cannot be used on %s: a remote target only runs tasks"):format(
        action.verb,
        target.safe_name
      )
      error(errors.new("bolt/not-supported-error", msg))
    end
    local proxy = proxy_of(target, runtime)
    report(target, runtime.executor.connections:use(proxy, action.perform, proxy, job, target))
  end,

  ---@async
  available = function(target, runtime)
    runtime.executor:using(proxy_of(target, runtime), function() end)
  end,
}

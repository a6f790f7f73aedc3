local action = require("moonherd.cli.run.action")
local flags = require("moonherd.cli.parse.flags")
local rerun = require("moonherd.cli.run.rerun")

---@async
---@param call moonherd.Call
local function apply(call)
  local files = require("moonherd.base.files")
  local file = files.absolute(call.arguments.file)
  if file:find("%.pp$") then
    call.refuse("'%s' needs Puppet, which moonherd does not use. Declare resources in Lua.", file)
  end
  local loader = require("moonherd.plan.lua")
  local chunk = loader.compile(call.runtime, file)
  ---@async
  return require("moonherd.fiber").with({ directory = files.dirname(file) }, function()
    -- Only defined, or it could act outside the chosen targets.
    local resources = call.runtime.inventory.limits:computing(loader.define, chunk, file)
    if resources == nil or require("moonherd.plan.definition").is(resources) then
      return call.refuse(
        "%s must return a list of resources, or a function of the target that does.",
        file
      )
    end
    return action.perform(call, function(targets, opts)
      return call.herd.apply(targets, resources, opts)
    end)
  end)
end

return {
  summary = "Bring targets into line with a file of resources",
  description = "The file is Lua that returns a list of resources, or a function of the target "
    .. "that does. Sources and templates are looked for beside it.",
  arguments = { { name = "file", complete = "files" } },
  uses = flags.OF_ACTIONS,
  examples = {
    { "Configure the web servers", "moonherd apply web.lua -t web --run-as root" },
    { "Check for drift", "moonherd apply web.lua -t web --noop --detailed-exitcodes" },
  },
  run = rerun.marking(apply),
}

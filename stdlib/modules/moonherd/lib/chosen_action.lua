---For plans that run whichever of a task, a command or a script they are given.
local herd = require("moonherd")

local M = {}

---@param more table? The plan's own parameters.
---@return table parameters
function M.parameters(more)
  local parameters = {
    task = { type = "Optional[String[0]]", description = "The task to run" },
    command = { type = "Optional[String[0]]", description = "The command to run" },
    script = { type = "Optional[String[0]]", description = "The script to run" },
    targets = { type = "TargetSpec", description = "Where to run it" },
    params = {
      type = "Hash[String, Data]",
      default = {},
      description = "The task's parameters, and options such as _run_as or a script's arguments",
    },
  }
  for name, parameter in pairs(more or {}) do
    parameters[name] = parameter
  end
  return parameters
end

---@class moonherd.ChosenAction
---@field verb string
---@field object string
---@field run async fun(targets: moonherd.TargetSpec, catch_errors: boolean?): moonherd.ResultSet

---@param module string For the kind of its errors.
---@param params table The plan's.
---@return moonherd.ChosenAction
function M.choose(module, params)
  local chosen = {}
  for _, kind in ipairs({ "task", "command", "script" }) do
    chosen[#chosen + 1] = type(params[kind]) == "string" and kind or nil
  end
  if #chosen ~= 1 then
    local msg = "Must specify %s command, script, or task to run"
    herd.fail_plan(msg:format(chosen[1] and "only one" or "a"), module .. "/invalid-params")
  end
  local verb = "run_" .. chosen[1]
  local object = params[chosen[1]]
  local is_task = chosen[1] == "task"

  ---@async
  local function run(targets, catch_errors)
    local values = {}
    local opts = {}
    for name, value in pairs(params.params) do
      local into = is_task and not name:find("^_") and values or opts
      into[name:gsub("^_", "")] = value
    end
    opts.catch_errors = catch_errors or opts.catch_errors
    if is_task then
      return herd.run_task(object, targets, values, opts)
    end
    return herd[verb](object, targets, opts)
  end
  return { verb = verb, object = object, run = run }
end

return M

local action = require("moonherd.cli.run.action")
local catalog = require("moonherd.cli.catalog")
local flags = require("moonherd.cli.parse.flags")
local inputs = require("moonherd.cli.parse.inputs")
local rerun = require("moonherd.cli.run.rerun")
local sensitive = require("moonherd.secrets.sensitive")
local tables = require("moonherd.base.tables")

---@async
---@param call moonherd.Call
local function run(call)
  local name = call.arguments.task
  -- An orchestrator may know a task that we do not, so only `run_task` can refuse the name.
  local known, task =
    pcall(require("moonherd.executor.actions.task.loader").load, call.runtime, name)
  local params = inputs.parameters(call, function(texts)
    local from_cli = require("moonherd.executor.actions.task.parameters").from_cli
    return from_cli(call.runtime, known and task or {}, texts)
  end)
  call.parameters = {}
  for key, value in pairs(params) do -- What the task does not declare may be a secret too.
    local declared = known and (task.parameters or {})[key]
    local is_plain = declared
      and not declared.sensitive
      and not tostring(declared.type):find("Sensitive")
    if is_plain then
      call.parameters[key] = value
    else
      call.parameters[key] = sensitive.composed(value)
    end
  end
  return action.perform(call, function(targets, opts)
    opts.noop = call.flags.noop
    return call.herd.run_task(name, targets, params, opts)
  end)
end

---@param call moonherd.Call
local function show(call)
  local loader = require("moonherd.executor.actions.task.loader")
  if not call.arguments.task then
    return catalog.list(call, "task", loader.list(call.runtime))
  end
  local task = loader.load(call.runtime, call.arguments.task)
  local parameters = {}
  for name, parameter in pairs(task.parameters or {}) do
    local hidden = parameter.sensitive and parameter.default ~= nil
    parameters[name] =
      tables.merge(parameter, { default = hidden and call.herd.sensitive("") or nil })
  end
  local noop = task.metadata.supports_noop and " [--noop]" or ""
  local data = {
    name = task.name,
    metadata = tables.merge(task.metadata, { parameters = task.parameters and parameters }),
    files = tables.map(task.implementations, function(file)
      return { name = file.name, path = file.path }
    end),
    module_dir = task.module_dir,
  }
  catalog.describe(call, data, {
    name = task.name,
    description = task.metadata.description,
    command = ("moonherd task run %s --targets <targets>%s"):format(task.name, noop),
    parameters = parameters,
    place = { "Module", task.module_dir },
  })
end

return {
  summary = "Run and list tasks",
  actions = {
    {
      name = "run",
      summary = "Run a task on targets",
      description = "A value is read as JSON if that fits the parameter's type, and else as text.",
      arguments = { { name = "task", complete = "tasks" }, inputs.assignments("task_parameters") },
      flags = { inputs.PARAMS },
      uses = flags.OF_ACTIONS,
      except = { "--detailed-exitcodes" },
      examples = {
        { "Restart a service", "moonherd task run service action=restart name=nginx -t web" },
        {
          "Take the parameters from a file",
          "moonherd task run package --params @nginx.json -t web",
        },
      },
      run = rerun.marking(run),
    },
    {
      name = "show",
      summary = "List the tasks, or describe one",
      arguments = { { name = "task", optional = true, complete = "tasks" } },
      flags = { catalog.FILTER },
      uses = { "--modulepath" },
      examples = { { "See a task's parameters", "moonherd task show service" } },
      run = show,
    },
  },
}

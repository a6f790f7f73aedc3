---The action that runs a task.
local closer = require("moonherd.base.closer")
local commands = require("moonherd.executor.actions.command")
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local input = require("moonherd.executor.actions.task.input")
local loader = require("moonherd.executor.actions.task.loader")
local outcomes = require("moonherd.executor.actions.task.outcome")
local parameters = require("moonherd.executor.actions.task.parameters")
local staging = require("moonherd.executor.actions.task.staging")
local tables = require("moonherd.base.tables")
local transports = require("moonherd.transport")

local M = {}

local SHELL_FEATURES = { posix = "shell", powershell = "powershell" }

---@class moonherd.TaskOpts: moonherd.ActionOpts
---@field noop boolean? Have the task only say what it would do. One that cannot is refused.
---@field env_vars table<string, any>? Besides its parameters.
---@field cwd string? The directory to run in.
---@field tty boolean? Run on a terminal.
---@field on_output fun(bytes: string, channel: moonherd.Channel, target: moonherd.Target)? Gets output as it comes, up to the JSON result.
---@field output_limit integer? Bytes of output after which the target fails; by default 64 MiB.

---A batch transport reads `object`, `noop` and `parameters_for`. One that runs the task on a proxy
---calls `perform` with the proxy's shell, the proxy, the job and the remote target.
---@class moonherd.TaskAction: moonherd.Action
---@field task moonherd.Task? nil if every target's transport has `own_tasks`.
---@field noop boolean
---@field parameters_for fun(target: moonherd.Target): table? values, moonherd.Error? Sensitive ones are wrapped.
---@field per_target boolean Whether the targets' parameters may differ.
---@field metaparameters table<string, any> Sent besides. A plugin's hook adds `_boltdir`.

---Bolt runs local Ruby tasks with its own Ruby. The one on `PATH` stands in for that.
---@param host moonherd.Target
---@return boolean
local function has_bundled_ruby(host)
  return host.transport == "local" and host.transport_config["bundled-ruby"] ~= false
end

---@param task moonherd.Task
---@param features table<string, true>
---@param remote moonherd.Target?
---@return moonherd.Implementation?
---@return string[]? reasons Why each is unfit.
local function first_fit(task, features, remote)
  local reasons = {}
  for i, implementation in ipairs(task.implementations) do
    local missing = tables.filter(implementation.requirements, function(feature)
      return not features[feature]
    end)
    if implementation.remote ~= (remote ~= nil) then
      reasons[i] = implementation.name
        .. (remote and " is not" or " is only")
        .. " for remote targets"
    elseif missing[1] then
      reasons[i] = ("%s needs the feature %s"):format(implementation.name, missing[1])
    else
      return implementation
    end
  end
  return nil, reasons
end

---@param task moonherd.Task
---@param shell moonherd.Shell
---@param host moonherd.Target Where it runs.
---@param remote moonherd.Target? What it is about, if that is not the host.
---@return moonherd.Implementation
local function choose(task, shell, host, remote)
  local features = tables.set(host.features)
  features[SHELL_FEATURES[shell.kind]] = true
  local chosen, reasons = first_fit(task, features, remote)
  if not chosen and has_bundled_ruby(host) then
    -- Bolt's Ruby brings this feature. It comes last here, since ours may lack Puppet's libraries.
    features["puppet-agent"] = true
    chosen = first_fit(task, features, remote)
  end
  if not chosen then
    local msg = ("No suitable implementation of %s for %s"):format(task.name, remote or host)
    error(errors.new("bolt/no-implementation", msg, { reasons = reasons }))
  end
  return chosen
end

---@param host moonherd.Target
---@param file_name string
---@return string[]? words
local function interpreter_for(host, file_name)
  return commands.interpreter(host, file_name)
    or (has_bundled_ruby(host) and file_name:find("%.rb$") and { "ruby" } or nil)
end

---@param target moonherd.Target
---@return table connection The `_target` of a remote task.
local function connection_of(target)
  return tables.merge(target.transport_config, {
    name = target.name,
    uri = target.uri,
    protocol = target.protocol,
    user = target.user,
    password = target.password,
    host = target.host,
    port = target.port,
  })
end

---The JSON result may hold `_sensitive`, so live output stops where that begins.
---@param on_output async fun(bytes: string, channel: moonherd.Channel)
---@return async fun(bytes: string, channel: moonherd.Channel)
local function until_result(on_output)
  local reached = false
  local context = "\n" -- Stands for the line so far: a line break if that is blank, else a dot.
  ---@async
  return function(bytes, channel)
    if channel == "stdout" then
      local text = context .. bytes
      local first = reached and 2 or text:match("\n[ \t\r]*(){")
      reached = first ~= nil
      context = text:find("\n[ \t\r]*$") and "\n" or "."
      bytes = first and text:sub(2, first - 1) or bytes
    end
    if bytes ~= "" then
      on_output(bytes, channel)
    end
  end
end

---@param runtime moonherd.Runtime
---@param action moonherd.TaskAction
---@param opts moonherd.TaskOpts
---@return async fun(shell: moonherd.Shell, host: moonherd.Target, job: moonherd.Job, remote: moonherd.Target?): moonherd.Outcome
local function make_perform(runtime, action, opts)
  local task = assert(action.task)
  local stagings = {}
  local shared ---@type moonherd.TaskInput?
  ---@async
  return function(shell, host, job, remote)
    local given, err = action.parameters_for(remote or host)
    if not given then
      return { error = err }
    end
    local implementation = choose(task, shell, host, remote)
    local staged = stagings[implementation] or staging.collect(runtime, task, implementation)
    stagings[implementation] = staged
    local program = {
      directory = shell:staging_path(),
      files = staged.files,
      executable = staged.executable,
      interpreter = interpreter_for(host, implementation.name),
      task = true,
    }
    local common = shared or input.new(tables.merge(given, action.metaparameters))
    shared = not action.per_target and common or nil
    local own = {
      _installdir = staged.installed and program.directory or nil,
      _target = remote and connection_of(remote),
    }
    local native = shell.kind == "powershell" and implementation.name:lower():find("%.ps1$")
    local method = implementation.input_method or (native and "powershell" or "both")
    input.deliver(method, common, own, program, job)
    job.on_output = job.on_output and until_result(job.on_output)
    local _ <close> = closer(function()
      job.partial.output = job.partial.output and outcomes.without_secrets(job.partial.output)
    end)
    local outcome = outcomes.of_process(shell:execute(program, job), opts.sensitive)
    local posix = shell.kind == "posix"
    return posix and commands.explain_encoding(outcome, staged.files[1].content) or outcome
  end
end

---@param runtime moonherd.Runtime
---@param targets moonherd.Target[]
---@return boolean
local function all_have_own_tasks(runtime, targets)
  for _, target in ipairs(targets) do
    if not transports.get(runtime, target.transport).own_tasks then
      return false
    end
  end
  return targets[1] ~= nil
end

---@alias moonherd.TaskParameters table<string, any>|async fun(target: moonherd.Target): table<string, any>

---A mistake in parameters that all targets share raises. One in a target's own fails that target.
---@async
---@param runtime moonherd.Runtime
---@param task moonherd.Task?
---@param targets moonherd.Target[]
---@param given moonherd.TaskParameters
---@return fun(target: moonherd.Target): table?, moonherd.Error?
local function resolve_parameters(runtime, task, targets, given)
  local function prepare(verb, values)
    parameters.expect_table(verb, values)
    return task and parameters.prepare(runtime, task, values) or values
  end
  if type(given) ~= "function" then
    local shared = prepare("run_task", given)
    return function()
      return shared
    end
  end
  local values = {}
  local failures = {}
  for _, target in ipairs(targets) do
    local ok, result = fiber.try(prepare, "run_task_with", (given(target)))
    local into = ok and values or failures
    into[target] = result
  end
  return function(target)
    return values[target], failures[target]
  end
end

---@async
---@param runtime moonherd.Runtime
---@param name string
---@param targets moonherd.Target[]
---@param given moonherd.TaskParameters
---@param opts moonherd.TaskOpts
---@return moonherd.TaskAction
function M.action(runtime, name, targets, given, opts)
  local task = not all_have_own_tasks(runtime, targets) and loader.load(runtime, name) or nil
  local supports_noop = not task or task.metadata.supports_noop == true
  if opts.noop and not supports_noop then
    errors.misuse("Task does not support noop")
  end
  local noop = supports_noop and (opts.noop or runtime:is_noop())
  local action = {
    name = "task",
    verb = "run_task",
    object = task and task.name or name,
    description = "task " .. name,
    in_dry_run = supports_noop,
    task = task,
    noop = noop,
    parameters_for = resolve_parameters(runtime, task, targets, given),
    per_target = type(given) == "function",
    metaparameters = { _task = task and task.name, _noop = noop or nil },
    finish = function(outcome)
      return outcomes.of_process(outcome, opts.sensitive)
    end,
  }
  action.perform = task and make_perform(runtime, action, opts)
  return action
end

return M

---Running commands and scripts.
local Runtime = require("moonherd.runtime")
local jobs = require("moonherd.executor.job")
local options = require("moonherd.schema.options")
local sensitive = require("moonherd.secrets.sensitive")
local support = require("moonherd.api.support")
local tables = require("moonherd.base.tables")

---@class moonherd.Herd
local herd = {}
---@class moonherd.Target
local Target = support.Target

---A string runs as `ssh host STRING` would run it. A list is words that no shell splits.
---@alias moonherd.Command string|moonherd.Sensitive|(string|number|moonherd.Sensitive)[]

---@class moonherd.CommandOpts: moonherd.ProcessOpts
---@field raw boolean? A plain exec, for devices with no `sh` and sites that audit each command.

---@class moonherd.ScriptOpts: moonherd.ProcessOpts
---@field arguments (string|number|moonherd.Sensitive)[]? They show in the target's process list.
---@field pwsh_params table<string, any>? Named parameters for a PowerShell script.

local RUN_COMMAND = tables.merge(jobs.PROCESS, { raw = options.boolean })
local RUN_SCRIPT = tables.merge(
  jobs.PROCESS,
  { arguments = options.list_of(options.word), pwsh_params = options.table }
)

---Runs a command on the targets. Raises `bolt/run-failure` once all have ended, if any failed.
---@async
---@param command moonherd.Command
---@param targets moonherd.TargetSpec
---@param opts moonherd.CommandOpts?
---@return moonherd.ResultSet
function herd.run_command(command, targets, opts)
  options.expect("run_command", "the command", command, support.COMMAND)
  opts = options.check("run_command", opts, RUN_COMMAND)
  return support.run(
    require("moonherd.executor.actions.command").command(command, opts),
    targets,
    opts
  )
end

---Runs a local script on the targets. A relative path is beside the plan, else `module/file`.
---@async
---@param path string
---@param targets moonherd.TargetSpec
---@param opts moonherd.ScriptOpts?
---@return moonherd.ResultSet
function herd.run_script(path, targets, opts)
  options.expect("run_script", "the path", path, options.string)
  opts = options.check("run_script", opts, RUN_SCRIPT)
  local action = require("moonherd.executor.actions.command").script(Runtime.current(), path, opts)
  return support.run(action, targets, opts)
end

---Runs a command on this target.
---@async
---@param command moonherd.Command
---@param opts moonherd.CommandOpts?
---@return moonherd.Result
function Target:run_command(command, opts)
  return support.on_target(self, herd.run_command, command, self, opts)
end

---Runs a local script on this target.
---@async
---@param path string
---@param opts moonherd.ScriptOpts?
---@return moonherd.Result
function Target:run_script(path, opts)
  return support.on_target(self, herd.run_script, path, self, opts)
end

---Wraps a secret. It shows as redacted everywhere, stays secret through `..`, `:map(fn)` and
---templates, and is opened on delivery or by `:unwrap()`.
---@param value any
---@return moonherd.Sensitive
function herd.sensitive(value)
  return sensitive.new(options.expect("sensitive", "the value", value, options.any))
end

---Tells whether a value is a secret.
---@param value any
---@return boolean
function herd.is_sensitive(value)
  return sensitive.is(value)
end

return herd

---The options that actions share, and the job that they come to on one target.
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local options = require("moonherd.schema.options")
local secret_names = require("moonherd.secrets.names")
local sensitive = require("moonherd.secrets.sensitive")
local tables = require("moonherd.base.tables")

local M = {}

---What every action takes.
---@class moonherd.ActionOpts
---@field catch_errors boolean? Return the failed Results instead of raising.
---@field description string? Shown in place of the action's own.
---@field run_as string? The user to be, through sudo.
---@field timeout number? Seconds for each target, after which its work is stopped and fails.
---@field sensitive boolean? Treat the output as a secret.
---@field read_only boolean? It changes nothing, so a dry run may run it.

---What actions that run a program take besides.
---@class moonherd.ProcessOpts: moonherd.ActionOpts
---@field env_vars table<string, any>? Tables are sent as JSON. No value shows in a process list.
---@field cwd string? The directory to run in.
---@field stdin (string|moonherd.Sensitive)? Without it, input ends at once.
---@field ok_codes integer[]? The exit codes that are success; by default only 0.
---@field tty boolean? Run on a terminal, where stderr is part of stdout.
---@field on_output fun(bytes: string|moonherd.Sensitive, channel: moonherd.Channel, target: moonherd.Target)? Gets output as it comes.
---@field capture boolean? False keeps no output, for endless streams.
---@field output_limit integer? Bytes of output after which the target fails; by default 64 MiB.

M.ACTION = {
  catch_errors = options.boolean,
  description = options.string,
  run_as = options.string,
  timeout = options.seconds,
  sensitive = options.boolean,
  read_only = options.boolean,
}

M.PROCESS = tables.merge(M.ACTION, {
  env_vars = options.table,
  cwd = options.string,
  stdin = options.text,
  ok_codes = options.list_of(options.count),
  tty = options.boolean,
  on_output = options.func,
  capture = options.boolean,
  output_limit = options.positive,
})

---@param variables table<string, any>
---@return table<string, string> env With secrets open, and all else but strings as JSON.
function M.environment(variables)
  secret_names.remember(variables)
  local env = {}
  for name, value in pairs(sensitive.reveal(variables)) do
    if type(name) ~= "string" or not name:find("^[%a_][%w_]*$") then
      errors.misuse("'%s' cannot be the name of an environment variable", tostring(name))
    end
    env[name] = type(value) == "string" and value or require("moonherd.core.json").encode(value)
    if env[name]:find("\0", 1, true) then
      errors.misuse("the environment variable %s cannot hold a NUL byte", name)
    end
  end
  return env
end

---What is the same for all targets. Mistakes in the options raise here, before any is touched.
---@param executor moonherd.Executor
---@param opts moonherd.CommandOpts|moonherd.ActionOpts
---@return moonherd.Job
function M.new(executor, opts)
  return {
    run_as = opts.run_as or fiber.context().run_as,
    env = opts.env_vars and M.environment(opts.env_vars),
    cwd = opts.cwd and sensitive.reveal(opts.cwd),
    stdin = opts.stdin and sensitive.reveal(opts.stdin) --[[@as string]],
    tty = opts.tty,
    raw = opts.raw,
    capture = opts.capture,
    limit = opts.output_limit or executor.output_limit,
    partial = {},
  }
end

---The same user and limits, for a job of our own beside the user's.
---@param job moonherd.Job
---@param changes table?
---@return moonherd.Job
function M.plain(job, changes)
  return tables.merge(
    { run_as = job.run_as, tty = job.tty, limit = job.limit, partial = {} },
    changes
  )
end

return M

---Scripts for a host that may still be booting.
local commands = require("moonherd.executor.actions.command")
local errors = require("moonherd.base.errors")
local files = require("moonherd.base.files")
local options = require("moonherd.schema.options")
local results = require("moonherd.core.result")
local retry = require("moonherd.transport.retry")
local sensitive = require("moonherd.secrets.sensitive")
local source_cache = require("moonherd.executor.source_cache")
local tables = require("moonherd.base.tables")

local M = {}

local CONNECT_TIMEOUT = 300
local RETRY_DELAY = 3

local SCRIPT = options.kind("a path, or a table with name and text", function(value)
  return type(value) == "string"
    or type(value) == "table"
      and type(value.name) == "string"
      and options.text.accepts(value.text)
end)

local SPEC = {
  inline = options.either(options.text, options.list_of(options.text)),
  script = options.string,
  scripts = options.list_of(SCRIPT),
  connect_timeout = options.seconds,
  retry_delay = options.seconds,
}

---@param runtime moonherd.Runtime
---@param spec moonherd.RemoteExecSpec
---@return { name: string, text: string }[]
local function scripts_of(runtime, spec)
  if (spec.inline and 1 or 0) + (spec.script and 1 or 0) + (spec.scripts and 1 or 0) ~= 1 then
    errors.misuse("Must provide one of 'scripts', 'script' or 'inline' to remote-exec")
  elseif spec.inline then
    local text = table.concat(tables.to_list(sensitive.reveal(spec.inline)), "\n")
    return { { name = "inline", text = text .. "\n" } }
  end
  return tables.map(spec.scripts or { spec.script }, function(script)
    if type(script) == "table" then
      return sensitive.reveal(script)
    end
    local ok, source = pcall(source_cache.read, runtime, script)
    if not ok then
      local msg = ("Failed to open script '%s': %s"):format(script, errors.from(source).msg)
      errors.raise("bolt/file-error", msg, { path = script })
    end
    return { name = script, text = source.bytes }
  end)
end

---@async
---@param target moonherd.Target
---@param spec moonherd.RemoteExecSpec
local function connect(target, spec)
  local policy =
    { seconds = spec.connect_timeout or CONNECT_TIMEOUT, pause = spec.retry_delay or RETRY_DELAY }
  ---@async
  local connected, cause = retry.run(policy, function()
    target.runtime.executor:using(target, function() end)
    return true
  end)
  if not connected then
    error(cause)
  end
end

---@async
---@param shell moonherd.Shell
---@param script { name: string, text: string }
---@param job moonherd.Job
---@return moonherd.Outcome
local function run_script(shell, script, job)
  local name = files.basename(script.name)
  local text = script.text
  if shell.kind ~= "posix" then
    name = script.name == "inline" and "inline.ps1" or name
  elseif not text:find("^#!") then
    text = "#!/bin/sh\n" .. text
  end
  local outcome = commands.finish(shell:execute({
    directory = shell:staging_path(),
    files = { { path = name, content = text } },
    executable = name,
  }, job))
  local err = outcome.error
  if err and outcome.exit_code then
    err.msg = ("Script '%s' exited with non-zero exit status: %d"):format(
      script.name,
      outcome.exit_code
    )
    err.details.script = script.name
  end
  return shell.kind == "posix" and commands.explain_encoding(outcome, script.text) or outcome
end

---Reads every script, so that a missing one fails before any target is touched.
---@param runtime moonherd.Runtime
---@param spec moonherd.RemoteExecSpec
---@return moonherd.Action
function M.action(runtime, spec)
  local scripts = scripts_of(runtime, options.check("remote_exec", spec or false, SPEC))
  local names = table.concat(tables.pluck(scripts, "name"), ", ")
  return {
    name = "remote_exec",
    verb = "remote_exec",
    object = names,
    description = "remote_exec " .. names,
    stream = true,
    holds_slot = true,
    ---@async
    coordinate = function(target, job)
      connect(target, spec)
      local all = { output = results.output(), exit_code = 0 }
      for _, script in ipairs(scripts) do
        local outcome = runtime.executor:using(target, run_script, script, tables.merge(job))
        if #scripts == 1 then
          return outcome
        end
        if outcome.output then -- A script that could not be staged has none.
          all.output:append("stdout", outcome.output:stdout())
          all.output:append("stderr", outcome.output:stderr())
        end
        all.exit_code = outcome.exit_code
        all.error = outcome.error
        if all.error then
          break
        end
      end
      return all
    end,
  }
end

return M

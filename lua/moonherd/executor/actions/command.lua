---The actions that run a command or a script.
local errors = require("moonherd.base.errors")
local files = require("moonherd.base.files")
local redact = require("moonherd.secrets.redact")
local sensitive = require("moonherd.secrets.sensitive")
local sources = require("moonherd.executor.source")
local tables = require("moonherd.base.tables")
local text = require("moonherd.base.text")

local M = {}

local ONLY_ZERO = { [0] = true }

---The signals whose numbers are the same on every system.
local SIGNALS = {
  "HUP",
  "INT",
  "QUIT",
  "ILL",
  "TRAP",
  "ABRT",
  [8] = "FPE",
  [9] = "KILL",
  [11] = "SEGV",
  [13] = "PIPE",
  [14] = "ALRM",
  [15] = "TERM",
}

---Fails an outcome whose exit code is not a good one.
---@param outcome moonherd.Outcome
---@param ok_codes integer[]?
---@return moonherd.Outcome outcome
function M.finish(outcome, ok_codes)
  local code = outcome.exit_code
  if outcome.error or (ok_codes and tables.set(ok_codes) or ONLY_ZERO)[code] then
    return outcome
  end
  local signal = SIGNALS[code - 128]
  local msg = "The command failed with exit code " .. code
  msg = signal and ("%s, which is how a shell reports signal %s"):format(msg, signal) or msg
  local details = { exit_code = code, signal = signal }
  outcome.error = errors.new("puppetlabs.tasks/command-error", msg, details, "COMMAND_ERROR")
  return outcome
end

---Adds a likely cause to a failed script's error: a BOM, CRLF line ends or a missing interpreter.
---@param outcome moonherd.Outcome
---@param content string
---@return moonherd.Outcome outcome
function M.explain_encoding(outcome, content)
  local err = outcome.exit_code and outcome.error
  if err and content:find("^\xEF\xBB\xBF") then
    err.msg = err.msg .. ". The file starts with a byte order mark (BOM); save it without one"
  elseif err and content:find("^[^\n\0]*\r\n") then
    err.msg = err.msg .. ". The file has Windows (CRLF) line endings; save it with LF"
  elseif err and outcome.exit_code == 127 and outcome.output:stderr():find("^moonherd: ") then
    local interpreter = content:match("^#!%s*(%S+)")
    err.msg = ("%s. Its interpreter %s is not on the target; see the option interpreters"):format(
      err.msg,
      interpreter or ""
    )
  end
  return outcome
end

---@param list any[] Strings and numbers, which may be sensitive.
---@return string[]
local function plain_words(list)
  return tables.map(sensitive.reveal(list), tostring)
end

---@class moonherd.CommandAction: moonherd.Action
---@field command string|string[] With its secrets open.
---@field secret boolean? The command holds a secret.

---@param command string|moonherd.Sensitive|any[]
---@param opts moonherd.CommandOpts
---@return moonherd.CommandAction
function M.command(command, opts)
  local secret = sensitive.within(command)
  local plain = sensitive.reveal(command)
  local shown = command
  if type(plain) == "table" then
    plain = plain_words(plain)
    shown = sensitive.is(command) and command
      or text.shell_join(tables.map(command --[[@as table]], tostring))
  end
  return {
    name = "command",
    verb = "run_command",
    object = shown,
    description = ("command '%s'"):format(redact.excerpt(tostring(shown))),
    command = plain,
    secret = secret,
    finish = function(outcome)
      return M.finish(outcome, opts.ok_codes)
    end,
    ---@async
    perform = function(shell, _, job)
      job.secret = secret
      return M.finish(shell:command(plain, job), opts.ok_codes)
    end,
  }
end

---@param runtime moonherd.Runtime
---@param target moonherd.Target
---@param name string The script's.
---@return string[]? words
local function script_interpreter(runtime, target, name)
  local future = runtime.project.settings.future
  if type(future) == "table" and future.script_interpreter == true then
    return M.interpreter(target, name)
  end
end

---@param target moonherd.Target
---@param file_name string
---@return string[]? words What the target's `interpreters` put before such a file.
function M.interpreter(target, file_name)
  local interpreters = target.transport_config.interpreters
  local extension = file_name:match("%.([^./]+)$")
  local found = interpreters
    and extension
    and (interpreters["." .. extension] or interpreters[extension])
  return type(found) == "string" and { found } or found or nil
end

---@class moonherd.ScriptAction: moonherd.Action
---@field file moonherd.StagedFile
---@field arguments string[]
---@field named_arguments table<string, any>?

---@param runtime moonherd.Runtime
---@param path string
---@param opts moonherd.ScriptOpts
---@return moonherd.ScriptAction
function M.script(runtime, path, opts)
  if opts.arguments and opts.pwsh_params then
    errors.misuse("run_script: give either arguments or pwsh_params, not both")
  end
  local source = sources.find(runtime, path)
  local file = sources.stage(source, files.basename(source))
  local arguments = plain_words(opts.arguments or {})
  local named_arguments = sensitive.reveal(opts.pwsh_params)
  return {
    name = "script",
    verb = "run_script",
    object = source,
    description = "script " .. path,
    file = file,
    arguments = arguments,
    named_arguments = named_arguments,
    finish = function(outcome)
      return M.finish(outcome, opts.ok_codes)
    end,
    ---@async
    perform = function(shell, target, job)
      local outcome = shell:execute({
        directory = shell:staging_path(),
        files = { file },
        executable = file.path,
        interpreter = script_interpreter(runtime, target, file.path),
        arguments = arguments,
        named_arguments = named_arguments,
      }, job)
      M.finish(outcome, opts.ok_codes)
      return shell.kind == "posix" and M.explain_encoding(outcome, file.content) or outcome
    end,
  }
end

return M

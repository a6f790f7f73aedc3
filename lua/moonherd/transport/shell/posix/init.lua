---Commands, scripts and tasks on any target with a POSIX `sh`, each as one job for a runner.
local Runners = require("moonherd.transport.shell.posix.runners")
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local launch = require("moonherd.transport.shell.posix.launch")
local quote = require("moonherd.core.quote")
local system = require("moonherd.core.system")
local tables = require("moonherd.base.tables")
local text = require("moonherd.base.text")
local transports = require("moonherd.transport")

---@class moonherd.PosixShell: moonherd.Shell
---@field runners moonherd.Runners
---@field tmpdir string? The setting, as an absolute path.
---@field shell_less boolean? The target has proved to have no `sh`.
local Posix = { kind = "posix" }
Posix.__index = Posix

local BOURNE_SHELLS = tables.set({ "sh", "ash", "dash", "bash", "ksh", "mksh", "zsh" })

---@param connection moonherd.Connection
---@param target moonherd.Target
---@return moonherd.PosixShell
function Posix.new(connection, target)
  local self = setmetatable({ connection = connection, target = target }, Posix)
  self.runners = Runners.new(self)
  return self
end

---@param value string
---@return string
local function word(value)
  if value:find("\0", 1, true) then
    error(errors.new("bolt/validation-error", "A command, argument or path cannot hold a NUL byte"))
  end
  return quote.text(value)
end

---@param list string[]
---@return string
local function words(list)
  return table.concat(tables.map(list, word), " ")
end

---@param job moonherd.Job
---@return string? user Whom to become; nil if the login user will do.
function Posix:user_for(job)
  local user = job.run_as or self.target.transport_config["run-as"]
  return user ~= "" and user ~= self.connection.user and user or nil
end

---@param issue_code string
---@param format string With a place for what the target said.
---@return fun(said: string): moonherd.Error
local function file_error(issue_code, format)
  return function(said)
    local msg = format:format(text.trim(said:gsub("moonherd: [%w ]*%d+: ", "")))
    return errors.new(transports.FILE_ERROR, msg, nil, issue_code)
  end
end

local FAILURES = {
  cwd = file_error("CWD_ERROR", "Could not enter the working directory: %s"),
  mkdir = file_error(
    "TMPDIR_ERROR",
    "Could not make a temporary directory: %s. Set tmpdir to a writable one"
  ),
  write = file_error(
    "WRITE_ERROR",
    "Could not write in the temporary directory, which may be full: %s. Set tmpdir to another"
  ),
  noexec = file_error(
    "WRITE_ERROR",
    "The temporary directory is mounted noexec%s. Set tmpdir to another"
  ),
}

---@param failure string A key of FAILURES.
---@return string text To follow a command.
local function or_fail(failure)
  return ("||{ _mark %s;exit 1;};"):format(failure)
end

---Puts the job in its directory and environment.
---@param job moonherd.Job
---@return string
function Posix:preamble(job)
  local parts = { self.connection.home and "_home;" or "" }
  if job.cwd then
    parts[2] = launch.cd(job.cwd, word) .. or_fail("cwd")
  end
  for name, value in pairs(job.env or {}) do
    parts[#parts + 1] = ("export %s=%s;"):format(word(name), word(value))
  end
  return table.concat(parts)
end

---@async
---@param job moonherd.Job
---@param build fun(runner: moonherd.Runner): moonherd.RunnerJob
---@return moonherd.Outcome
function Posix:submit(job, build)
  if job.tty == nil and self.target.transport_config.tty then
    job = tables.merge(job, { tty = true })
  end
  return self.runners:run(self:user_for(job), function(runner)
    local work = build(runner)
    work.failures = FAILURES
    return work
  end, job)
end

---Marks that discard what the rc files have printed.
local DISCARD_OUTPUT = "printf @%s^@ $MOONHERD_TAG;printf @%s^@ $MOONHERD_TAG >&2"

---The login shells that would do nothing with a program's path and plain arguments but start it.
local TRANSPARENT_SHELLS = tables.set({ "sh", "dash", "bash" })

---Whether a string can do without the login shell, whose start would take longer than all else.
---@param runner moonherd.Runner
---@param command string
---@param job moonherd.Job
---@return boolean?
local function is_plain(runner, command, job)
  return TRANSPARENT_SHELLS[runner.shell_name]
    and not (runner.tty or job.secret or job.cwd or job.stdin or next(job.env or {}))
    and command:find("^[%w_./:=,+@ -]+$") ~= nil
    and command:find("^[%w_.]*/%S") ~= nil
end

---Runs a string as sshd does: by the login shell, which reads its rc files.
---@param runner moonherd.Runner
---@param command string
---@param secret boolean?
---@param instead string? The option shell-command.
---@return string
local function through_login_shell(runner, command, secret, instead)
  local shell, name, setup = '"$_sh"', runner.shell_name, ""
  if not BOURNE_SHELLS[name] and (runner.user or secret or name == "") then
    shell, name = "/bin/sh", "sh"
  end
  if secret then
    setup = "export MOONHERD_COMMAND=" .. word(command) .. ";"
    command = 'eval "unset MOONHERD_COMMAND;$MOONHERD_COMMAND"'
  end
  if instead then
    return ("%sexec %s %s"):format(setup, instead, word(command))
  elseif runner.noisy and not runner.user then
    setup = setup .. "export MOONHERD_TAG=$_tag;"
    local prefix = BOURNE_SHELLS[name] and "%s;unset MOONHERD_TAG;" or "/bin/sh -c '%s';"
    command = prefix:format(DISCARD_OUTPUT) .. command
  end
  return ("%sexec %s -c %s %s"):format(
    setup,
    shell,
    word(command),
    BOURNE_SHELLS[name] and name or ""
  )
end

---@async
---@param command string|string[]
---@param job moonherd.Job
---@return moonherd.Outcome
function Posix:command(command, job)
  local is_words = type(command) == "table"
  if job.raw or (is_words and self.shell_less) then
    job = tables.merge({ tty = self.target.transport_config.tty }, job)
    return require("moonherd.transport.shell.posix.raw").run(self, command, self:user_for(job), job)
  end
  local ok, outcome = fiber.try(self.submit, self, job, function(runner)
    local preamble = self:preamble(job)
    if type(command) == "table" then
      return { body = preamble .. "exec " .. words(command) }
    end
    local instead = self.target.transport_config["shell-command"]
    local body = through_login_shell(runner, command, job.secret, instead)
    if not instead and is_plain(runner, command, job) then
      return { short_cut = ("%s_direct %s;"):format(preamble, command), body = body }
    end
    return { body = preamble .. body }
  end)
  if ok then
    return outcome
  elseif is_words and outcome.details.no_shell and not self.connection.login_shell then
    self.shell_less = true
    return self:command(command, job)
  end
  error(outcome)
end

---@async
---@param script string
---@param job moonherd.Job
---@return moonherd.Outcome
function Posix:run(script, job)
  return self:submit(job, function()
    return { body = self:preamble(job) .. "eval " .. word(script) }
  end)
end

---Asks what the path means to the login user, since a job may have another home and directory.
---@async
---@param path string
---@return string
function Posix:absolute(path)
  if path:find("^/") then
    return path
  end
  local in_home = text.in_home(path)
  local job = { run_as = "", tty = false, limit = 1 << 16, trace = {} }
  local outcome = self:run(in_home and 'printf %s "$HOME"' or 'printf %s "$PWD"', job)
  if outcome.error then
    error(outcome.error)
  end
  return assert(outcome.output):stdout() .. "/" .. (in_home or path)
end

---@async
---@return string
function Posix:staging_path()
  local settings = self.target.transport_config
  self.tmpdir = self.tmpdir or self:absolute(settings.tmpdir or "/tmp"):gsub("/+$", "")
  return ("%s/%s-%s"):format(self.tmpdir, settings["script-dir"] or "moonherd", system.token())
end

---Each file's content as a word, made once for all targets.
---@type table<moonherd.StagedFile, string>
local quoted = setmetatable({}, { __mode = "k" })

---@param program moonherd.Program
---@return string[] parts
local function stage(program)
  local directories, seen, parts = {}, {}, { "" }
  for _, file in ipairs(program.files) do
    local path = program.directory .. "/" .. file.path
    local parent = path:match("^(.*)/")
    if parent ~= program.directory and not seen[parent] then
      seen[parent], directories[#directories + 1] = true, parent
    end
    quoted[file] = quoted[file] or quote.bytes(file.content)
    tables.extend(parts, { "_put ", quoted[file], " >" .. word(path) .. or_fail("write") })
  end
  parts[1] = "mkdir -m 700 -- "
    .. word(program.directory)
    .. (directories[1] and "&&mkdir -p -- " .. words(directories) or "")
    .. or_fail("mkdir")
  return parts
end

---@param program moonherd.Program
---@return string[]? words What the kernel would put before the file; nil if that is a binary.
local function named_interpreter(program)
  local executable = tables.find(program.files, function(file)
    return file.path == program.executable
  end) --[[@as table]]
  local content = executable.content
  local path, argument = content:match("^#![ \t]*([^%s\0]+)[ \t]*([^\n\0]*)")
  if path then
    return { path, argument ~= "" and text.trim(argument) or nil }
  end
  return not content:find("\0", 1, true) and { "/bin/sh" } or nil
end

---@async
---@param program moonherd.Program
---@param job moonherd.Job
---@return moonherd.Outcome
function Posix:execute(program, job)
  local cleanup = self.target.transport_config.cleanup ~= false
  return self:submit(job, function()
    local path = word(program.directory .. "/" .. program.executable)
    local call = path .. " " .. words(program.arguments or {})
    local run
    if program.interpreter then
      run = ("exec %s %s"):format(words(program.interpreter), call)
    else -- On a noexec mount, a script can still be given to its interpreter.
      local interpreter = named_interpreter(program)
      local otherwise = interpreter and ("exec %s %s"):format(words(interpreter), call)
      run = ("[ -x %s ]&&exec %s;%s"):format(path, call, otherwise or "_mark noexec;exit 1")
    end
    -- The environment comes last, since it may change the PATH that staging needs.
    return {
      staging = stage(program),
      body = "chmod 700 " .. path .. or_fail("write") .. self:preamble(job) .. run,
      directory = cleanup and program.directory or nil,
    }
  end)
end

function Posix:close()
  self.runners:close()
end

return Posix

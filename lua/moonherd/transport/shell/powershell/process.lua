---One PowerShell on a target, which takes one job.
local Pump = require("moonherd.transport.shell.pump")
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local system = require("moonherd.core.system")
local text = require("moonherd.base.text")
local transports = require("moonherd.transport")
local wire = require("moonherd.transport.shell.powershell.wire")

local ps1 = require("moonherd.scripts")["transport/shell/powershell"]

---@class moonherd.PowerShellProcess
---@field stream moonherd.Stream
---@field pid integer
---@field temporary string The target's directory for temporary files.
local Process = {}
Process.__index = Process

local START_SECONDS = 120
local COMPLAINT_BYTES = 2000

---Reads prelude.ps1 from stdin and runs it. With no quote or percent sign, it passes through cmd.exe
---and sshd unchanged.
local BOOT = "$MoonherdIn=[IO.BinaryReader]::new([Console]::OpenStandardInput());"
  .. ".([scriptblock]::Create([Text.Encoding]::UTF8.GetString("
  .. "$MoonherdIn.ReadBytes($MoonherdIn.ReadInt32()))))"

---By the marks that a script may print, which are also their issue codes.
local FAILURES = {
  CWD_ERROR = "Could not enter the working directory: %s",
  TMPDIR_ERROR = "Could not make a temporary directory: %s. Set tmpdir to a writable one",
  WRITE_ERROR = "Could not write in the temporary directory: %s. Set tmpdir to another",
  EXEC_ERROR = "Could not run it: %s",
}

---@async
---@param stream moonherd.Stream
---@return boolean ready False if it ended first.
local function await_ready(stream)
  local marks = 0
  while marks < 3 do -- Two discard what a profile has printed.
    if stream:next_mark() then
      marks = marks + 1
    elseif stream:ending() then
      return false
    else
      fiber.watch(stream)
    end
  end
  return true
end

---@async
---@param shell moonherd.Shell
---@return moonherd.PowerShellProcess? process nil if the server takes no more channels for now.
function Process.start(shell)
  local tag = system.token()
  local stream = shell.connection:exec(BOOT, {})
  stream:frame(tag)
  stream:write(string.pack("<s4", (ps1.prelude:gsub("@TAG", "@" .. tag))))
  local ok, in_time, ready = pcall(fiber.within, START_SECONDS, await_ready, stream)
  local ending = stream:ending()
  local said = stream:take()
  local pid, temporary = said:stdout():match("^(%d+) (.*)$")
  if ok and ready and pid then
    local self = { stream = stream, pid = math.tointeger(pid), temporary = temporary }
    return setmetatable(self, Process)
  end
  stream:end_input()
  stream:close()
  if not ok then
    error(in_time, 0)
  elseif ending and ending.refused then
    return nil
  end
  local complaint = text.trim(said:merged():sub(-COMPLAINT_BYTES))
  local why = ending and (ending.failure or "it ended. Is it the user's shell there?")
    or ("it was not ready after %d seconds"):format(START_SECONDS)
  why = "could not start PowerShell: "
    .. why
    .. (complaint ~= "" and " It said: " .. complaint or "")
  error(transports.connect_error(shell.target, why, "EXEC_ERROR"))
end

---Text of PowerShell, and what it finds in `$Moonherd.data`.
---@class moonherd.PowerShellWork
---@field script string
---@field last string? A statement to run after its own.
---@field data any
---@field piped boolean? The lines of stdin are its `$input`.
---@field directory string? Removed if the job has to be stopped.
---@field stops_at_eof boolean? It cleans up and ends when its input does.

---@param work moonherd.PowerShellWork
---@param job moonherd.Job
---@return string[]
function Process.encode(work, job)
  local env = {}
  for name, value in pairs(job.env or {}) do
    env[#env + 1] = { name, value }
  end
  return wire.encode({
    script = work.script,
    last = work.last,
    data = work.data,
    piped = work.piped,
    cwd = job.cwd,
    env = env[1] and env,
  })
end

---@async
---@param pump moonherd.Pump
---@return string? failure A key of FAILURES.
local function follow(pump)
  local failure
  for mark in pump.next_mark, pump do
    failure = FAILURES[mark] and mark or failure
  end
  return failure
end

---If this raises, the job may still be running.
---@async
---@param encoded string[] From `Process.encode`.
---@param job moonherd.Job
---@return moonherd.Outcome
function Process:run(encoded, job)
  local pump = Pump.new(self.stream, job)
  for _, piece in ipairs(encoded) do
    pump:send(piece, false)
  end
  pump:send(job.stdin, true)
  local ok, failure = xpcall(follow, errors.capture, pump)
  local output = pump:output()
  if not ok then
    job.partial.output = output
    error(failure)
  elseif failure then
    local msg = FAILURES[failure]:format((text.trim(output:stderr()):gsub("%.$", "")))
    return { error = errors.new(transports.FILE_ERROR, msg, nil, failure) }
  end
  return Pump.outcome(assert(self.stream:ending()), output)
end

function Process:close()
  self.stream:end_input()
  self.stream:close()
end

Process.__close = Process.close

return Process

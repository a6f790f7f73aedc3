---Transports that reach a target through a program on the controller, such as `docker exec`.
local fiber = require("moonherd.fiber")
local json = require("moonherd.core.json")
local process = require("moonherd.core.process")
local tables = require("moonherd.base.tables")
local text = require("moonherd.base.text")
local transports = require("moonherd.transport")

local M = {}

local ANSWER_SECONDS = 60
local ANSWER_BYTES = 256 << 20
local STDERR_BYTES = 2000

---How a client runs programs on a target that it has found.
---@class moonherd.ClientExec
---@field command fun(words: string[], tty: boolean?): string[] What runs these words inside.
---@field user string? Whom they run as.

---@param program string
---@param ending moonherd.Ending
---@return string
local function unstarted(program, ending)
  return ("could not run %s: %s. Install it, or put it on the PATH"):format(program, ending.failure)
end

---Runs a program on the controller for what it prints.
---@async
---@param argv string[]
---@return string? stdout
---@return string? why
function M.output(argv)
  local stream <close> = process.spawn(argv)
  stream:collect(ANSWER_BYTES)
  stream:end_input()
  local ok, in_time, ending = pcall(fiber.within, ANSWER_SECONDS, fiber.ending, stream)
  stream:signal("TERM")
  local output = stream:take()
  if not ok then
    error(in_time, 0)
  elseif not in_time then
    return nil, ("%s did not answer in %d seconds"):format(argv[1], ANSWER_SECONDS)
  elseif ending.unstarted then
    return nil, unstarted(argv[1], ending)
  elseif stream:overflowed() then
    return nil, ("%s printed more than %d bytes"):format(argv[1], ANSWER_BYTES)
  elseif ending.exit_code ~= 0 then
    return nil, ("%s failed: %s"):format(argv[1], text.trim(output:stderr():sub(-STDERR_BYTES)))
  end
  return output:stdout()
end

---@param target moonherd.Target
---@param format string
---@param ... any
---@return any ... Nothing, as it raises.
function M.fail(target, format, ...)
  error(transports.connect_error(target, format:format(...)))
end

---Asks a client something that it answers in JSON. Failing is a connect error.
---@async
---@param target moonherd.Target
---@param argv string[]
---@return table
function M.ask(target, argv)
  local stdout, why = M.output(argv)
  local answer = stdout and json.decode(stdout)
  if type(answer) ~= "table" then
    M.fail(target, "%s", why or argv[1] .. " did not answer in JSON")
  end
  return answer
end

---@class moonherd.ClientConnection: moonherd.Connection
---@field target moonherd.Target
---@field find async fun(target: moonherd.Target): moonherd.ClientExec
---@field fresh moonherd.ClientExec? Found on connecting, and not used yet.
---@field program string? The client that was last started.
local Client = {}
Client.__index = Client

---The target is looked for each time, as it may have been stopped or replaced since.
---@async
---@param command string|string[]
---@param opts { tty: boolean? }?
---@return moonherd.Stream
function Client:exec(command, opts)
  local exec = self.fresh or self.find(self.target)
  local words = type(command) == "string" and { "/bin/sh", "-c", command } or command
  local argv = exec.command(words --[[@as string[] ]], opts and opts.tty)
  self.fresh = nil
  self.program = argv[1]
  return process.spawn(argv)
end

---Blames the client, unless the target lacks a shell: then it names /bin/sh, or exits with 126 or 127.
---@param ending moonherd.Ending
---@param stderr string
---@return moonherd.Error?
function Client:explain(ending, stderr)
  local no_shell = ending.exit_code == 126 or ending.exit_code == 127 or stderr:find("/bin/sh")
  if ending.unstarted then
    return transports.connect_error(self.target, unstarted(self.program, ending))
  elseif stderr ~= "" and not no_shell then
    return transports.connect_error(self.target, ("%s failed: %s"):format(self.program, stderr))
  end
end

function Client.alive()
  return true
end

function Client.close() end

---@async
---@param target moonherd.Target
---@param transport moonherd.Transport|moonherd.BuiltinTransport One with `client` or `find`.
---@return moonherd.Connection
function M.connect(target, transport)
  local function with_prefix(words, tty)
    return tables.extend(tables.map(transport.client(target, { tty = tty }), tostring), words)
  end
  local find = transport.find or function()
    return { command = with_prefix }
  end
  local exec = find(target)
  return setmetatable({ target = target, find = find, fresh = exec, user = exec.user }, Client)
end

return M

---Runs programs. It blocks and never uses luv's loop, which belongs to the code under test.
local files = require("tests.support.files")
local uv = require("luv")

local M = {}

local PATIENCE = 60
local SANITIZER_STATUS = 86

---Quotes a word, or a list of them, for sh.
function M.quote(words)
  local quoted = {}
  for i, word in ipairs(type(words) == "table" and words or { words }) do
    quoted[i] = "'" .. tostring(word):gsub("'", [['\'']]) .. "'"
  end
  return table.concat(quoted, " ")
end

---Polls until `condition` gives a value. `what` is text, or a function that gives it on failure.
function M.wait_until(condition, what, seconds)
  local deadline, pause = uv.hrtime() + (seconds or PATIENCE) * 1e9, 1
  repeat
    local value = condition()
    if value then
      return value
    end
    uv.sleep(pause)
    pause = math.min(pause + 1, 20)
  until uv.hrtime() > deadline
  error("gave up waiting for " .. (type(what) == "function" and what() or what or "a condition"), 2)
end

---Whether the process exists and is no zombie.
function M.alive(pid)
  local file <close> = io.open(("/proc/%d/stat"):format(pid))
  return (file and file:read("a") or ""):find("^.*%) [^ZX] ") ~= nil
end

---The words that run `command`, a list or sh text, under `opts.cwd`, `.env` and `.clean_env`.
function M.argv(command, opts)
  -- By its path, because a spec may have made BusyBox the shell, which has an env of its own.
  local argv = { "/usr/bin/env", "--default-signal", "--chdir=" .. (opts.cwd or uv.cwd()) }
  argv[#argv + 1] = opts.clean_env and "--ignore-environment" or nil
  for name, value in pairs(opts.env or {}) do
    table.insert(argv, value and #argv + 1 or 2, value and name .. "=" .. value or "-u" .. name)
  end
  local words = type(command) == "table" and command or { "sh", "-c", command }
  return table.move(words, 1, #words, #argv + 1, argv)
end

local Process = {}
Process.__index = Process

local function read_number(path)
  return files.exists(path) and tonumber(files.read(path):match("^(%d+)\n")) or nil
end

---What it has printed so far.
function Process:stdout()
  return files.read(self.directory .. "/stdout")
end

function Process:stderr()
  return files.read(self.directory .. "/stderr")
end

function Process:running()
  return not read_number(self.directory .. "/status")
end

---@param name string Such as "sigint".
function Process:signal(name)
  if self:running() then
    uv.kill(self.pid, name)
  end
end

---Gives `{ status, stdout, stderr }`. After a signal the status is 128 plus its number.
function Process:wait(seconds)
  local status = M.wait_until(function()
    return read_number(self.directory .. "/status")
  end, function()
    self:signal("sigkill")
    return ("%s to end. It printed:\n%s%s"):format(self.name, self:stdout(), self:stderr())
  end, seconds)
  if status == SANITIZER_STATUS and (os.getenv("MOONHERD_SANITIZE") or "") ~= "" then
    error(("a sanitizer stopped %s:\n%s"):format(self.name, self:stderr()))
  end
  return { status = status, stdout = self:stdout(), stderr = self:stderr() }
end

function Process:stop()
  self:signal("sigkill")
  return self:wait()
end

Process.__close = Process.stop

local START = [[cd %s && : >stdout && : >stderr && {
  setsid sh -c 'echo $$ >pid; exec "$@" <stdin >stdout 2>stderr' sh %s
  echo $? >status
} >/dev/null 2>&1 &]]

---Starts `command`, a list of words or sh text, with no terminal.
---Options: `stdin`, `cwd`, `env` (false unsets a name) and `clean_env`.
function M.start(command, opts)
  opts = opts or {}
  local directory = files.scratch()
  files.write(directory .. "/stdin", opts.stdin or "")
  local script = START:format(M.quote(directory), M.quote(M.argv(command, opts)))
  assert(os.execute("sh " .. M.quote(files.write(directory .. "/start", script))))
  local pid = M.wait_until(function()
    return read_number(directory .. "/pid")
  end)
  local name = type(command) == "table" and table.concat(command, " ") or command
  return setmetatable({ pid = pid, directory = directory, name = name }, Process)
end

---Runs `command` to its end, within `opts.timeout` seconds. See `start` and `wait`.
function M.run(command, opts)
  return M.start(command, opts):wait(opts and opts.timeout)
end

---As `run`, but raises unless it succeeds, and gives its stdout.
function M.check(command, opts)
  local process = M.start(command, opts)
  local run = process:wait(opts and opts.timeout)
  if run.status ~= 0 then
    error(("%s ended with %d:\n%s%s"):format(process.name, run.status, run.stdout, run.stderr), 2)
  end
  return run.stdout
end

---Runs the built command, by default in an empty directory.
function M.moonherd(args, opts)
  opts = setmetatable({ cwd = opts and opts.cwd or files.scratch() }, { __index = opts })
  return M.run({ files.build .. "/bin/moonherd", table.unpack(args) }, opts)
end

---Runs `source` in stock Lua, which can require the built module.
function M.lua(source, opts)
  return M.run({ "lua5.4", files.write(files.scratch() .. "/main.lua", source) }, opts)
end

---Waits until something listens on a TCP port. Fails at once if the process `server` ends.
function M.wait_for_port(port, server)
  local listening = (":%04X 0+:0000 0A"):format(port)
  M.wait_until(function()
    if server and not server:running() then
      error(("%s ended:\n%s"):format(server.name, server:stderr()))
    end
    return files.read("/proc/net/tcp"):find(listening)
      or files.exists("/proc/net/tcp6") and files.read("/proc/net/tcp6"):find(listening)
  end, "a server on port " .. port)
end

local last_port = 2221

---A port that is free in the sandbox.
function M.free_port()
  last_port = last_port + 1
  return last_port
end

return M

---Questions to the person at the terminal. Other fibers run while one waits for its answer.
local Outlet = require("moonherd.io.outlet")
local closer = require("moonherd.base.closer")
local device = require("moonherd.core.terminal")
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local known_secrets = require("moonherd.secrets.known")
local sensitive = require("moonherd.secrets.sensitive")
local uv = require("luv")

local M = {}

local STDIN = 0
local STDERR = 2
local LINE_BYTES = 4096

-- There is one keyboard, however many instances ask.
local turn = fiber.limit(1)

---@async
---@param fd integer
---@return string? line nil at the end of input.
local function read_line(fd)
  local poll = assert(uv.new_poll(fd))
  ---@async
  local _ <close> = fiber.defer(function()
    fiber.await(function(closed) -- luv crashes if Lua ends while a handle is closing.
      poll:close(closed)
    end)
  end)
  local line = ""
  while not line:find("\n$") do
    local bytes, _, code = uv.fs_read(fd, LINE_BYTES)
    if code == "EAGAIN" then
      poll:start("r", fiber.waker())
      fiber.suspend()
    elseif not bytes or bytes == "" then
      return nil
    else
      line = line .. bytes
    end
  end
  return (line:gsub("\r?\n$", ""))
end

---@async
---@param events moonherd.Events
---@param fd integer
---@param question string
---@param hidden boolean?
---@return string? line
local function read_answer(events, fd, question, hidden)
  local _ <close> = turn:acquire()
  events:publish({ type = "prompt_start" })
  local screen = Outlet.of(STDERR)
  local echoed = device.set_echo(fd, not hidden)
  local line
  local _ <close> = closer(function()
    if not line then -- Half a password must not reach the shell.
      device.discard_input(fd)
    end
    device.set_echo(fd, echoed)
    screen:write((hidden or not line) and "\n" or "")
    events:publish({ type = "prompt_finish" })
  end)
  screen:write(known_secrets.hide(device.clean(question)))
  line = read_line(fd)
  return line
end

---@param answer string To a question that ends in "[y/N]".
---@return boolean
function M.is_yes(answer)
  answer = require("moonherd.base.text").trim(answer):lower()
  return answer == "y" or answer == "yes"
end

---@return boolean possible Whether a question without a default can be asked.
function M.can_ask()
  return (device.size(STDIN) or device.size(STDERR)) ~= nil
end

---Waits for a line. An empty one, or no terminal on stdin, gives the default. Without a default it
---also asks when only stderr is a terminal, since stdin may have brought the targets.
---@async
---@param events moonherd.Events
---@param text string
---@param opts { sensitive: boolean?, default: (string|moonherd.Sensitive)? }?
---@return string answer Plain, even if it was typed without echo.
function M.ask(events, text, opts)
  opts = opts or {}
  local default = sensitive.unwrap(opts.default)
  local stream = device.size(STDIN) and STDIN or (not default and device.size(STDERR) and STDERR)
  local fd = stream and device.reopen(stream)
  if not fd then
    local msg = ("Cannot ask '%s': there is no terminal"):format(text:match("[^\n]*$"))
    return default or errors.raise("bolt/no-tty-error", msg)
  end
  local _ <close> = closer(function()
    uv.fs_close(fd)
  end)
  local offer = default and not opts.sensitive and (" [%s]"):format(opts.default) or ""
  local line = read_answer(events, fd, text .. offer .. ": ", opts.sensitive)
  if not line then
    errors.raise("bolt/no-tty-error", "The input ended before there was an answer")
  end
  return line == "" and default or line --[[@as string]]
end

return M

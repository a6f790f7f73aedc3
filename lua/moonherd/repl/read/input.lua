---Reads a descriptor while the fibers go on.
local fiber = require("moonherd.fiber")
local signals = require("moonherd.core.signals")
local uv = require("luv")

---Where the REPL's lines come from.
---@class moonherd.LineSource
---@field read_line async fun(self, prompt: moonherd.ReplPrompt, earlier: string[]): string?, boolean? nil at the end; with true, only this entry is given up.
---@field close async fun(self)

---@class moonherd.ReplInput: moonherd.LineSource
---@field private fd integer
---@field private poll uv.uv_poll_t? A file has none, and is always ready.
---@field private buffer string
---@field private position integer
---@field private after_return boolean?
local Input = {}
Input.__index = Input

local CHUNK_BYTES = 1 << 16

---@param fd integer
---@return moonherd.ReplInput
function Input.new(fd)
  local poll = uv.guess_handle(fd) ~= "file" and uv.new_poll(fd) or nil -- A file is always ready.
  return setmetatable({ fd = fd, poll = poll, buffer = "", position = 1 }, Input)
end

---@param size integer
---@return (string|false)? bytes false if none have come yet, and nil at the end.
function Input:take(size)
  local bytes, _, code = uv.fs_read(self.fd, size)
  if code == "EAGAIN" then
    return false
  end
  return bytes ~= "" and bytes or nil
end

---Sleeps until there may be more to take, or something else wakes the caller.
---@async
function Input:wait()
  local poll = assert(self.poll)
  poll:start("r", fiber.waker())
  fiber.suspend()
  poll:stop()
end

---@async
---@return string? line nil at the end, and after a signal.
function Input:read_line()
  while not signals.received() do
    if self.after_return and self.position <= #self.buffer then -- CRLF may come in two pieces.
      self.position = self.buffer:match("^\n?()", self.position)
      self.after_return = false
    end
    local last = self.buffer:find("[\r\n]", self.position)
    if last then
      local line = self.buffer:sub(self.position, last - 1)
      self.position = last + 1
      self.after_return = self.buffer:sub(last, last) == "\r"
      return (line:gsub("^\xEF\xBB\xBF", ""))
    end
    local bytes = self:take(CHUNK_BYTES)
    local rest = self.buffer:sub(self.position)
    if bytes == false then
      self:wait()
    elseif bytes or rest ~= "" then
      self.buffer = rest .. (bytes or "\n")
      self.position = 1
    else
      return nil
    end
  end
end

---@async
function Input:close()
  if self.poll then
    fiber.await(function(closed) -- luv crashes if Lua ends while a handle is closing.
      self.poll:close(closed)
    end)
  end
end

return Input

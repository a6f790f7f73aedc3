---Where output leaves the process: a standard stream or a file. A reader that pauses holds back
---only the output, which waits in a backlog.
local Backlog = require("moonherd.io.backlog")
local device = require("moonherd.core.terminal")
local fiber = require("moonherd.fiber")
local scheduler = require("moonherd.fiber.scheduler")
local uv = require("luv")

---@alias moonherd.WriteFailure { why: string, code: string? }

---@class moonherd.Outlet
---@field failure moonherd.WriteFailure? Why some text was lost, the first time.
---@field blocks boolean? `write` returns only when all is written.
---@field package writer moonherd.Writer
---@field private backlog moonherd.Backlog
---@field private held moonherd.Backlog?
---@field private capacity integer Bytes of backlog past which `pace` waits.
---@field private writing boolean? The writer has not finished.
---@field private broken boolean? The descriptor takes no more.
---@field private writes integer How many have ended.
---@field private listeners fun(failure: moonherd.WriteFailure)[]
local Outlet = {}
Outlet.__index = Outlet

local STDOUT = 1
local STDERR = 2
---The loop waits this long for a write, so that a reader who keeps up has the text at once.
local GRACE_SECONDS = 0.02
local TURN_NANOSECONDS = 10e6
local WRITE_BYTES = 256 << 10
---A person who presses Ctrl-C should not have to watch much more go by.
local TERMINAL_CAPACITY = 1 << 20
local CAPACITY = 256 << 20
local STOPPING_SECONDS = 5

---@type table<integer, moonherd.Outlet>
local standard = {}
---@type table<moonherd.Fiber, moonherd.Outlet> The fibers that have written to a full outlet.
local filled_by = setmetatable({}, { __mode = "k" })
---@type table<moonherd.Fiber, true> Those that wait for any outlet.
local waiting = {}
local is_stopping = false

local function wake_waiting()
  for waiter in pairs(waiting) do
    waiting[waiter] = nil
    scheduler.wake(waiter)
  end
end

---@async
local function await_progress()
  waiting[scheduler.current] = true
  fiber.suspend()
end

---@param fd integer
---@return moonherd.Outlet
local function new(fd)
  local self = setmetatable({
    writer = device.writer(fd),
    backlog = Backlog.new(),
    capacity = device.size(fd) and TERMINAL_CAPACITY or CAPACITY,
    writes = 0,
    listeners = {},
  }, Outlet)
  self.writer:watch(function()
    self:advance()
  end)
  return self
end

---@param fd integer
---@param other integer
---@return boolean
local function is_same_file(fd, other)
  local a = uv.fs_fstat(fd)
  local b = uv.fs_fstat(other)
  return a ~= nil and b ~= nil and a.dev == b.dev and a.ino == b.ino
end

---Descriptors that lead to the same place as a standard stream share its outlet, which keeps their
---texts whole and in order. Those of the standard streams block until they are told otherwise: a
---program that uses the module writes to them too, and may end at any time.
---@param fd integer
---@return moonherd.Outlet
function Outlet.of(fd)
  for stream = STDOUT, STDERR do
    if fd == stream or is_same_file(fd, stream) then
      if not standard[stream] then
        standard[stream] = new(stream)
        standard[stream].blocks = true
      end
      return standard[stream]
    end
  end
  return new(fd)
end

---@param listener fun(failure: moonherd.WriteFailure) Called when text is first lost.
function Outlet:on_failure(listener)
  table.insert(self.listeners, listener)
  if self.failure then
    listener(self.failure)
  end
end

---@private
---@param why any
---@param code string?
function Outlet:fail(why, code)
  if not self.failure then
    self.failure = { why = tostring(why), code = code }
    for _, listener in ipairs(self.listeners) do
      listener(self.failure)
    end
  end
end

---@private
---@param why string
---@param code string?
function Outlet:abandon(why, code)
  self.broken = true
  self.writing = false
  self.backlog = Backlog.new()
  self.held = nil
  self:fail(why, code)
end

---@private
---@param seconds number How long to block for the write that has begun.
function Outlet:finish_write(seconds)
  local ok, why, code = self.writer:outcome(seconds)
  self.writing = ok == false
  if ok then
    self.writes = self.writes + 1
  elseif why then
    self:abandon(why, code)
  end
end

---@private
function Outlet:write_from_backlog()
  local pieces = {}
  local size = 0
  while size < WRITE_BYTES and not self.backlog:is_empty() do
    local piece = self.backlog:take() or ""
    pieces[#pieces + 1] = piece
    size = size + #piece
  end
  self.writer:start(table.concat(pieces))
  self:finish_write(0)
end

---@return boolean
function Outlet:is_idle()
  return not self.writing and self.backlog:is_empty()
end

---Writes what can be written in one short turn.
---@package
function Outlet:advance()
  if self.writing then
    self:finish_write(0)
  end
  local deadline = uv.hrtime() + TURN_NANOSECONDS
  while not (self.writing or self.backlog:is_empty()) do
    if uv.hrtime() > deadline then
      self.writer:ring()
      break
    end
    local ok, why = pcall(self.write_from_backlog, self)
    if not ok then
      self:fail(why)
    end
  end
  wake_waiting()
end

---Blocks the whole process until all is written.
function Outlet:flush()
  while not self:is_idle() do
    if self.writing then
      self:finish_write(1)
    end
    self:advance()
  end
end

---@private
---@return boolean
function Outlet:is_full()
  return self.backlog.size + (self.held and self.held.size or 0) > self.capacity
end

---@private
---@param backlog moonherd.Backlog
---@param text moonherd.Printable
function Outlet:enqueue(backlog, text)
  local ok, why = pcall(backlog.add, backlog, text)
  if not ok then
    self:fail(why)
  elseif self:is_full() then
    filled_by[scheduler.current] = self
  end
end

---Never waits and never raises: see `failure`.
---@param text moonherd.Printable
function Outlet:write(text)
  if self.broken or text == "" then
    return
  elseif type(text) == "string" and self:is_idle() then
    self.writer:start(text)
    self:finish_write(GRACE_SECONDS)
  else
    self:enqueue(self.backlog, text)
    if not self.writing then
      self.writer:ring()
    end
  end
  if self.blocks then
    self:flush()
  end
end

---As `write`, but the text stays back until `release`.
---@param text moonherd.Printable
function Outlet:write_later(text)
  if not self.broken then
    self.held = self.held or Backlog.new()
    self:enqueue(self.held, text)
  end
end

function Outlet:release()
  local held = self.held
  self.held = nil
  if held then
    self:write(function()
      return held:take()
    end)
  end
end

---Waits until all is written, or lost.
---@async
function Outlet:settle()
  local writes = self.writes
  local since = fiber.now()
  while not self:is_idle() do
    if not is_stopping or writes ~= self.writes then
      writes = self.writes
      since = fiber.now()
    elseif fiber.now() - since >= STOPPING_SECONDS then
      return self:abandon("its reader took no more, and a signal asked us to stop")
    end
    local _ <close> = is_stopping and fiber.after(1, wake_waiting) or nil
    await_progress()
  end
end

---From now on, `settle` gives up on a reader that stays paused.
function Outlet.begin_shutdown()
  is_stopping = true
  wake_waiting()
end

---Back-pressure: waits while an outlet that this fiber has filled is still full.
---@async
function Outlet.pace()
  local outlet = filled_by[scheduler.current]
  filled_by[scheduler.current] = nil
  while outlet and outlet:is_full() do
    await_progress()
  end
end

return Outlet

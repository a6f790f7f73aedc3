---The clock, and a heap of deadlines behind one luv timer. The clock can be made virtual.
local uv = require("luv")

local M = {}

---@class moonherd.Timer
---@field due number
---@field order integer Breaks ties, first come first.
---@field slot integer? Its place in the heap, while it is pending.
---@field fire fun() Must not wait.
---@field daemon boolean?
---@field allowed number? The seconds of one made by `allow`.
---@field stalled number? The loop's stalled seconds that `due` already makes up for.
local Timer = {}
Timer.__index = Timer

local LONGEST_MS = 86400e3
---When fibers run for longer than this without a turn of the loop, the loop has stalled.
local STALL_SECONDS = 0.5

---@type moonherd.Timer[]
local heap = {}
local made = 0
local awaited = 0
local stalled = 0
---@type number?
local virtual_now
---@type number? While fibers run: when the loop last turned, in nanoseconds.
local busy_since
---@type uv.uv_timer_t?
local alarm

---@return number seconds From an arbitrary start; never goes back.
function M.now()
  return virtual_now or uv.hrtime() / 1e9
end

---@return number seconds Since 1970. Unlike `now`, it runs while the machine sleeps.
function M.wall_clock()
  local seconds, microseconds = uv.gettimeofday()
  return seconds + microseconds / 1e6
end

---@return number seconds How long the loop has stalled in all, up to now.
local function total_stalled()
  local busy = busy_since and not virtual_now and (uv.hrtime() - busy_since) / 1e9 or 0
  return stalled + math.max(busy - STALL_SECONDS, 0)
end

---@param a moonherd.Timer
---@param b moonherd.Timer
local function before(a, b)
  return a.due < b.due or (a.due == b.due and a.order < b.order)
end

---Puts `timer` where it belongs, starting from the free `slot`.
---@param timer moonherd.Timer
---@param slot integer
local function sift(timer, slot)
  while true do
    local other = slot // 2
    if other == 0 or not before(timer, heap[other]) then
      other = 2 * slot
      if heap[other + 1] and before(heap[other + 1], heap[other]) then
        other = other + 1
      end
      if not (heap[other] and before(heap[other], timer)) then
        break
      end
    end
    heap[slot] = heap[other]
    heap[slot].slot = slot
    slot = other
  end
  heap[slot] = timer
  timer.slot = slot
end

---@param timer moonherd.Timer
local function remove(timer)
  local last = table.remove(heap)
  if last ~= timer then
    sift(last, timer.slot)
  end
  timer.slot = nil
  awaited = awaited - (timer.daemon and 0 or 1)
end

local fire_due

local function set_alarm()
  alarm = alarm or assert(uv.new_timer())
  if virtual_now or not heap[1] then
    alarm:stop()
    return
  end
  uv.update_time()
  local ms = math.max(1, math.min((heap[1].due - M.now()) * 1e3, LONGEST_MS))
  alarm:start(math.ceil(ms), 0, fire_due)
  if awaited > 0 then
    alarm:ref()
  else
    alarm:unref()
  end
end

---@param timer moonherd.Timer One that is due.
---@param now number
---@return boolean put_off
local function make_up_for_stalls(timer, now)
  timer.due = timer.due + stalled - timer.stalled
  timer.stalled = stalled
  local late = now - timer.due
  if late > 2 * STALL_SECONDS then -- A stall that nobody measured, such as Ctrl-Z's.
    timer.due = now + math.min(late, timer.allowed)
  end
  return timer.due > now
end

function fire_due()
  local now = M.now()
  while heap[1] and heap[1].due <= now do
    local timer = heap[1]
    if timer.allowed and make_up_for_stalls(timer, now) then
      sift(timer, 1)
    else
      remove(timer)
      timer.fire()
    end
  end
  set_alarm()
end

---Closing the timer withdraws it.
---@param seconds number
---@param fire fun()
---@param daemon boolean? Housekeeping: it keeps no loop running and hides no deadlock.
---@return moonherd.Timer
function M.after(seconds, fire, daemon)
  made = made + 1
  awaited = awaited + (daemon and 0 or 1)
  local timer = { due = M.now() + seconds, order = made, fire = fire, daemon = daemon }
  sift(setmetatable(timer, Timer), #heap + 1)
  if timer.slot == 1 or awaited == 1 then
    set_alarm()
  end
  return timer
end

---As `after`, for the time that a host is given to answer. That time does not pass while the loop
---has stalled, as under Ctrl-Z, since no answer could be heard then.
---@param seconds number
---@param fire fun()
---@param daemon boolean?
---@return moonherd.Timer
function M.allow(seconds, fire, daemon)
  local timer = M.after(seconds, fire, daemon)
  timer.allowed = seconds
  timer.stalled = total_stalled()
  return timer
end

---The scheduler says when fibers take over from the loop, and with nil when they give way.
---@param since number? In nanoseconds.
function M.set_busy(since)
  stalled = total_stalled()
  busy_since = since
end

---@return number seconds What is left of those that it allows.
function Timer:left()
  return self.due + total_stalled() - self.stalled - M.now()
end

function Timer:close()
  if self.slot then
    remove(self)
    if awaited == 0 then
      set_alarm()
    end
  end
end
Timer.__close = Timer.close

---@return boolean awaited Whether a timer is pending that is not housekeeping.
function M.awaited()
  return awaited > 0
end

---On the virtual clock, jumps to the next deadline.
---@return boolean jumped
function M.skip_ahead()
  if not virtual_now then
    return false
  end
  virtual_now = math.max(virtual_now, heap[1].due)
  fire_due()
  return true
end

---A virtual clock starts at 0 and moves only when every fiber waits for it.
---@param virtual boolean
function M.use_virtual_clock(virtual)
  local old = M.now()
  virtual_now = virtual and 0 or nil
  local shift = M.now() - old
  for _, timer in ipairs(heap) do
    timer.due = timer.due + shift
  end
  set_alarm()
end

return M

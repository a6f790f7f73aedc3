---A first-come, first-served semaphore. With one slot it is a mutex.
local scheduler = require("moonherd.fiber.scheduler")
local scopes = require("moonherd.fiber.scope")

---@class moonherd.Limit
---@field private free integer
---@field private queue { fiber: moonherd.Fiber?, granted: boolean? }[]
---@field private first integer
---@field private last integer
local Limit = {}
Limit.__index = Limit

---@param slots integer
---@return moonherd.Limit
function Limit.new(slots)
  return setmetatable({ free = slots, queue = {}, first = 1, last = 0 }, Limit)
end

function Limit:release()
  while self.first <= self.last do
    local ticket = self.queue[self.first]
    self.queue[self.first] = nil
    self.first = self.first + 1
    if ticket.fiber then
      ticket.granted = true
      return scheduler.wake(ticket.fiber)
    end
  end
  self.free = self.free + 1
end
Limit.__close = Limit.release

---Use as `local _ <close> = limit:acquire()`.
---@async
---@return moonherd.Limit self
function Limit:acquire()
  scopes.check()
  if self.free > 0 then
    self.free = self.free - 1
    return self
  end
  local ticket = { fiber = scheduler.current }
  self.last = self.last + 1
  self.queue[self.last] = ticket
  while not ticket.granted do
    local ok, err = pcall(scopes.suspend)
    if not ok then
      ticket.fiber = nil
      if ticket.granted then
        self:release()
      end
      error(err, 0)
    end
  end
  return self
end

return Limit

---Lets fibers wait for something that another fiber will change.
local scheduler = require("moonherd.fiber.scheduler")
local scopes = require("moonherd.fiber.scope")

---@class moonherd.Condition
---@field private waiters moonherd.Fiber[]
local Condition = {}
Condition.__index = Condition

---@return moonherd.Condition
function Condition.new()
  return setmetatable({ waiters = {} }, Condition)
end

---May return for no reason, so call it in a loop.
---@async
function Condition:wait()
  table.insert(self.waiters, scheduler.current)
  scopes.suspend()
end

function Condition:notify_all()
  local waiters = self.waiters
  for i = 1, #waiters do
    scheduler.wake(waiters[i])
    waiters[i] = nil
  end
end

return Condition

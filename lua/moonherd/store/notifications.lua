---Wakes those who wait for a change in the store. PostgreSQL tells them; a file they must poll.
local fiber = require("moonherd.fiber")

local M = {}

local POLL_SECONDS = 0.05

---Ends every `wait`, on any controller, once the transaction commits.
---@param store moonherd.Store
---@param transaction moonherd.Transaction
function M.send(store, transaction)
  if store.driver.url then
    transaction:queue("NOTIFY moonherd")
  end
end

---Returns when the store may have changed, so call it in a loop that looks, from one fiber at a time.
---A connection keeps listening while it does other work, so a waiter needs no second one.
---@async
---@param store moonherd.Store
---@param seconds number The longest to wait.
function M.wait(store, seconds)
  if not store.driver.url then
    return fiber.sleep(math.min(seconds, POLL_SECONDS))
  end
  local session <close> = store.sessions:take()
  if not session.listens then
    session:run({ { "LISTEN moonherd" } })
    session.listens = true
    return -- What was sent before this is lost.
  end
  ---@async
  fiber.within(seconds, function()
    while not session.connection:notified() do
      fiber.watch(session.connection)
    end
  end)
end

return M

---Rides out a restart of the database server.
local fiber = require("moonherd.fiber")

local M = {}

local OUTAGE_SECONDS = 45
local RETRY_PAUSE = 0.25

---Retries `fn` for about as long as a database server takes to restart. `fn` must be safe to repeat
---even after a commit, since only the answer to the commit may have been lost.
---@async
---@param runtime moonherd.Runtime
---@param fn async fun(...): any, any
---@param ... any
---@return any, any
function M.retry(runtime, fn, ...)
  local deadline
  while true do
    local ok, value, more = fiber.try(fn, ...)
    if ok then
      return value, more
    elseif not value.details.unavailable or deadline and fiber.now() >= deadline then
      error(value)
    elseif not deadline then
      deadline = fiber.now() + OUTAGE_SECONDS
      runtime.events:log("warn", ("%s. Trying again for %d s"):format(value.msg, OUTAGE_SECONDS))
    end
    fiber.sleep(RETRY_PAUSE)
  end
end

return M

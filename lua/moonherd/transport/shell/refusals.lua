---Waiting for a server that takes no more channels for now.
local fiber = require("moonherd.fiber")
local transports = require("moonherd.transport")

local M = {}

---A server also counts channels that are still starting, or that we have only just closed.
local DELAYS = { 0.01, 0.05, 0.2, 1, 2, 4, 8 }

---Waits before the next try, or raises if there have been enough.
---@async
---@param target moonherd.Target
---@param refusals integer In a row.
function M.back_off(target, refusals)
  if not DELAYS[refusals] then
    local why = "the server refuses to open a session; look at its MaxSessions"
    error(transports.connect_error(target, why, "EXEC_ERROR"))
  end
  fiber.sleep(DELAYS[refusals])
end

return M

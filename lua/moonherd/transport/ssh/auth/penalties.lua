---Keeps us clear of sshd's PerSourcePenalties. Each failed login adds seconds of penalty, which run
---down with time, and an address with more than 15 is banned. We count them too, and wait in time.
local fiber = require("moonherd.fiber")
local retry = require("moonherd.transport.retry")

local M = {}

---For a connection that ends with a credential refused, and with none tried.
M.REFUSED = retry.PENALTY_SECONDS
M.UNTRIED = 1

---With more than this owed, a login waits.
local ALLOWED = M.REFUSED

---@return table<string, number> paid_at By server.
local function new_debts()
  return {}
end

---@param route moonherd.SshRoute
---@return string
local function server_of(route)
  local options = route.options
  return ("%s %s"):format(route:address(), options.proxyjump or options.proxycommand)
end

---@param route moonherd.SshRoute
---@return number seconds
local function owed(route)
  local paid_at = route.runtime:part(new_debts)[server_of(route)]
  return paid_at and math.max(paid_at - fiber.now(), 0) or 0
end

---@param route moonherd.SshRoute
---@param seconds number
function M.charge(route, seconds)
  -- Many targets on one server may fail at once. That must not stall the run for minutes.
  local total = math.min(owed(route) + seconds, ALLOWED + M.REFUSED)
  route.runtime:part(new_debts)[server_of(route)] = fiber.now() + total
end

---Waits until one more failure would do no harm.
---@async
---@param route moonherd.SshRoute
function M.await(route)
  local excess = owed(route) - ALLOWED
  if excess > 0 then
    fiber.sleep(excess)
  end
end

return M

---Getting a session's bytes to a host through a jump host.
local JumpHost = require("moonherd.transport.ssh.jump_host")
local core = require("moonherd.core.ssh")
local dial = require("moonherd.transport.ssh.dial")
local failure = require("moonherd.transport.ssh.failure")

local M = {}

---Connects the attempt's session through its route's last jump host.
---@async
---@param attempt moonherd.SshAttempt
---@param connect moonherd.SshConnect
function M.dial(attempt, connect)
  local route = attempt.route
  local jump = route:jump()
  local host = JumpHost.at(jump, connect)
  ---@async
  host:use(jump, function(carrier, release)
    attempt.release = release
    local request = (">s4I4s4I4"):pack(route.options.hostname, route.options.port, "127.0.0.1", 22)
    attempt.session:tunnel(carrier.session, request)
    -- The system's libssh2 opens one channel at a time, and cannot give up on one.
    if
      not core.patched
      and not dial.await(attempt, math.huge)
      and not attempt.session:failure()
    then
      host:retire()
    end
  end)
  if dial.await(attempt, math.huge) then
    return
  end

  local why, place = attempt.session:failure(), route:address()
  if not why then
    return attempt:time_out(
      ("connecting to %s from the jump host %s"):format(place, jump:address())
    )
  end
  why = why:find("prohibited") and "it does not allow that; see its AllowTcpForwarding"
    or why:find("connect failed") and "the name is unknown there, or nothing listens"
    or why
  failure.raise("CONNECT_ERROR", "the jump host %s cannot reach %s: %s", jump:address(), place, why)
end

return M

---The built-in client: from a route to a session that is logged in.
local Agent = require("moonherd.transport.ssh.auth.agent")
local Attempt = require("moonherd.transport.ssh.attempt")
local algorithms = require("moonherd.transport.ssh.algorithms")
local auth = require("moonherd.transport.ssh.auth")
local dial = require("moonherd.transport.ssh.dial")
local failure = require("moonherd.transport.ssh.failure")
local fiber = require("moonherd.fiber")
local penalties = require("moonherd.transport.ssh.auth.penalties")
local trust = require("moonherd.transport.ssh.trust")

local M = {}

---@async
---@param attempt moonherd.SshAttempt
local function handshake(attempt)
  local route = attempt.route
  local session = attempt.session
  algorithms.offer(route, session, trust.known_types(route))
  local agreed = attempt:run("waiting for an SSH server at " .. route:address(), session.handshake)
  if agreed == false then
    algorithms.mismatch(route)
  end
  local key = agreed and session:host_key()
  if key then
    local trusted, err = fiber.try(trust.verify, route, key)
    if not trusted then
      penalties.charge(route, penalties.UNTRIED)
      error(err)
    end
    return
  end
  local why = session:failure() --[[@as string]]
  local proxy_stderr = attempt.proxy_stderr and attempt.proxy_stderr()
  if proxy_stderr then
    failure.raise(failure.issue_in(proxy_stderr), "its ProxyCommand said: %s", proxy_stderr)
  elseif why:find("^SSH protocol error") or why:find("^the host sent") then
    failure.raise("CONNECT_ERROR", "%s. Is that port an SSH server's?", why)
  end
  failure.raise(
    "SERVER_BUSY",
    "%s before the login. It may be overloaded (MaxStartups), or have banned our address",
    why
  )
end

---@param route moonherd.SshRoute
---@return string? socket
local function forwarded_agent(route)
  return route.hops == 0 and route:agent_socket("forwardagent") or nil
end

---@async
---@param attempt moonherd.SshAttempt
local function establish(attempt)
  local route = attempt.route
  local options = route.options
  penalties.await(route)
  if options.proxyjump then
    dial.jump_host(attempt, M.connect)
  elseif options.proxycommand then
    dial.command(attempt)
  else
    dial.tcp(attempt)
  end
  handshake(attempt)
  local agent = forwarded_agent(route)
  if agent then
    Agent.at(route.runtime, agent):check_forwarding(attempt.session)
  end
  auth.log_in(attempt)
end

---@param attempt moonherd.SshAttempt
local function start(attempt)
  local route = attempt.route
  local interval, count = route:keepalive()
  if interval <= 2 then -- libssh2 sends at most one in two seconds, so it may skip a turn.
    count = math.max(count, 2)
  end
  local agent = forwarded_agent(route)
  attempt.session:start(interval, count, agent, route:environment())
  if agent then
    Agent.forward(agent, attempt.session)
  end
end

---Nothing has run on the host yet, so trying again is safe.
---@async
---@param route moonherd.SshRoute
---@return moonherd.SshAttempt
function M.connect(route)
  local reason = route:needs_openssh()
  if reason then
    failure.raise("NEEDS_OPENSSH", "%s", reason)
  end
  local attempt <close> = Attempt.new(route)
  ---@async
  local function try()
    local ok, err = fiber.try(establish, attempt)
    if ok then
      return true
    end
    attempt:renew()
    if err.issue_code ~= "RECONNECT" then
      error(err)
    end
    return try()
  end
  failure.retry_while_busy(route, try)
  start(attempt)
  attempt.kept = true
  return attempt
end

return M

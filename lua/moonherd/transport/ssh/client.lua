---The built-in client: from a route to a session that is logged in.
local Attempt = require("moonherd.transport.ssh.attempt")
local algorithms = require("moonherd.transport.ssh.algorithms")
local dial = require("moonherd.transport.ssh.dial")
local failure = require("moonherd.transport.ssh.failure")
local fiber = require("moonherd.fiber")
local login = require("moonherd.transport.ssh.login")
local trust = require("moonherd.transport.ssh.trust")
local uv = require("luv")

local M = {}

local FIRST_PAUSE, LONGEST_PAUSE = 0.05, 1

---@async
---@param attempt moonherd.SshAttempt
local function shake_hands(attempt)
  local route, session = attempt.route, attempt.session
  algorithms.offer(route, session, trust.known_types(route))
  local agreed = attempt:run("waiting for an SSH server at " .. route:address(), session.handshake)
  if agreed == false then
    algorithms.mismatch(route)
  end
  local key = agreed and session:host_key()
  if key then
    return trust.verify(route, key)
  end
  local why = session:failure() --[[@as string]]
  local complaint = attempt.complaint and attempt.complaint()
  if complaint or why:find("^SSH protocol error") or why:find("^the host sent") then
    failure.raise("CONNECT_ERROR", "%s", complaint or why .. ". Is that port an SSH server's?")
  end
  failure.raise("SHED", "%s before the login. It may be overloaded (MaxStartups), or bar us", why)
end

---@async
---@param attempt moonherd.SshAttempt
local function establish(attempt)
  local options = attempt.route.options
  if options.proxyjump then
    require("moonherd.transport.ssh.jumps").dial(attempt, M.connect)
  elseif options.proxycommand then
    dial.command(attempt)
  else
    dial.tcp(attempt)
  end
  shake_hands(attempt)
  login.perform(attempt)
end

---@param attempt moonherd.SshAttempt
local function start(attempt)
  local route = attempt.route
  local interval, count = route:keepalive()
  local agent = route.hops == 0 and route:agent_socket("forwardagent")
  attempt.session:start(interval, count, agent, route:environment())
  if agent then
    require("moonherd.transport.ssh.agent").forward(agent, attempt.session)
  end
end

---Nothing has run on the host yet, so trying again is safe.
---@async
---@param route moonherd.SshRoute
---@return moonherd.SshAttempt
function M.connect(route)
  local reason = route:needs_openssh()
  if reason then
    failure.raise("NATIVE", "%s", reason)
  end
  local attempt <close> = Attempt.new(route)
  local longest = FIRST_PAUSE
  while true do
    local ok, err = fiber.try(establish, attempt)
    if ok then
      start(attempt)
      attempt.kept = true
      return attempt
    end
    attempt:renew()
    if err.issue_code == "SHED" then
      -- Spread out, so that those who were dropped together do not come back together.
      local pause = longest * (0.5 + uv.hrtime() // 1000 % 101 / 200)
      if 2 * pause > attempt.seconds then
        failure.raise("CONNECT_ERROR", "%s", err.msg)
      end
      fiber.sleep(pause)
      attempt.seconds, longest = attempt.seconds - pause, math.min(2 * longest, LONGEST_PAUSE)
    elseif err.issue_code ~= "AGAIN" then
      error(err)
    end
  end
end

return M

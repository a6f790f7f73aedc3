---Jump hosts: one login to each, shared by all the hosts behind it.
local core = require("moonherd.core.ssh")
local dial = require("moonherd.transport.ssh.dial")
local errors = require("moonherd.base.errors")
local failure = require("moonherd.transport.ssh.failure")
local fiber = require("moonherd.fiber")
local sensitive = require("moonherd.base.sensitive")

local M = {}

---@alias moonherd.SshConnect async fun(route: moonherd.SshRoute): moonherd.SshAttempt

---A login, open for as long as it is the jump host's present one or carries a session.
---@class moonherd.JumpLogin
---@field attempt moonherd.SshAttempt
---@field holders integer

---@class moonherd.JumpHost
---@field turn moonherd.Limit
---@field login moonherd.JumpLogin?
---@field failure moonherd.Error? Why the last attempt to log in failed.

---@param login moonherd.JumpLogin
local function release(login)
  login.holders = login.holders - 1
  if login.holders == 0 then
    login.attempt:close()
  end
end

---@param host moonherd.JumpHost
local function retire(host)
  local login = host.login
  host.login = nil
  if login then
    release(login)
  end
end

---@param runtime moonherd.Runtime
---@return table<string, moonherd.JumpHost>
local function jump_hosts(runtime)
  local hosts = {}
  runtime:on_close(function()
    for _, host in pairs(hosts) do
      retire(host)
    end
  end)
  return hosts
end

---@param route moonherd.SshRoute
---@return moonherd.JumpHost host Shared by the routes that would log in and check alike.
local function host_for(route)
  local options, key = route.options, route.settings["private-key"]
  local name = table.concat({
    route.hops, -- So that a loop of jump hosts runs into their limit, not into its own turn.
    options.user,
    options.alias,
    route:address(),
    options.proxyjump or "",
    tostring(route.settings["host-key-check"]),
    tostring(route.settings["load-config"]),
    type(key) == "table" and sensitive.unwrap(key["key-data"]) or tostring(key),
  }, "\0")
  local hosts = route.runtime:part(jump_hosts)
  hosts[name] = hosts[name] or { turn = fiber.limit(1) }
  return hosts[name]
end

---Logs in unless that is done. Those who waited for one attempt share its outcome.
---@async
---@param host moonherd.JumpHost
---@param route moonherd.SshRoute
---@param connect moonherd.SshConnect
---@param earlier_failure moonherd.Error?
local function log_in(host, route, connect, earlier_failure)
  if host.login and host.login.attempt.session:alive() then
    return
  end
  retire(host)
  if host.failure == earlier_failure then
    local ok, outcome = fiber.try(connect, route)
    if ok then
      host.login = { attempt = outcome, holders = 1 }
      return
    end
    local hop = ("jump host %s@%s: "):format(route.options.user, route:address())
    local msg = outcome.msg:find("leads back to itself") and outcome.msg or hop .. outcome.msg
    host.failure = errors.new(outcome.kind, msg, nil, outcome.issue_code)
  end
  error(host.failure)
end

---Connects the attempt's session through its route's last jump host.
---@async
---@param attempt moonherd.SshAttempt
---@param connect moonherd.SshConnect
function M.dial(attempt, connect)
  local route = attempt.route
  local jump = route:jump()
  local host = host_for(jump)
  local earlier_failure = host.failure
  do
    local _ <close> = host.turn:acquire()
    log_in(host, jump, connect, earlier_failure)
    local login = host.login --[[@as moonherd.JumpLogin]]
    login.holders = login.holders + 1
    function attempt.release()
      release(login)
    end
    local request = (">s4I4s4I4"):pack(route.options.hostname, route.options.port, "127.0.0.1", 22)
    attempt.session:tunnel(login.attempt.session, request)
    -- The system's libssh2 opens one channel at a time, and cannot give up on one.
    if
      not core.patched
      and not dial.await(attempt, math.huge)
      and not attempt.session:failure()
    then
      retire(host)
    end
  end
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

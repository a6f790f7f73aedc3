---Why a connection could not be made, before the target's name is put in front of it.
local errors = require("moonherd.base.errors")
local retry = require("moonherd.transport.retry")

local M = {}

local KIND = "moonherd/ssh"
local FIRST_PAUSE, LONGEST_PAUSE = 0.05, 1

---The last three are not for users. NATIVE: OpenSSH may manage it. SHED: the server dropped us
---before the login. AGAIN: the route has learned something, and a new connection may do better.
---@alias moonherd.SshIssue "CONNECT_ERROR"|"AUTH_ERROR"|"HOST_KEY_ERROR"|"NATIVE"|"SHED"|"AGAIN"

---@param issue moonherd.SshIssue
---@param format string
---@param ... any
function M.raise(issue, format, ...)
  error(errors.new(KIND, format:format(...), nil, issue))
end

---Raises a refused login that only another password can cure, so that nothing waits for it.
---@param msg string
function M.raise_wrong_password(msg)
  error(errors.new(KIND, msg, { wrong_password = true }, "AUTH_ERROR"))
end

---@param said string
---@return boolean shed Whether ssh says only that the server hung up before its greeting.
local function was_shed(said)
  for line in said:gmatch("[^\r\n]+") do
    local is_of_greeting = line:find("^kex_exchange_identification: ")
      or line:find("^banner exchange: ")
    if not (is_of_greeting or line:find("^Connection %a+ by ")) then
      return false
    end
  end
  return said:find("kex_exchange_identification") ~= nil
end

---@param said string By an ssh that has failed: ours, or one that is a ProxyCommand.
---@return moonherd.SshIssue
function M.issue_in(said)
  return said:find("Host key verification failed") and "HOST_KEY_ERROR"
    or said:find("Permission denied %(") and "AUTH_ERROR"
    or said:find("Too many authentication failures") and "AUTH_ERROR"
    or was_shed(said) and "SHED"
    or "CONNECT_ERROR"
end

---Calls `connect` again while the server sheds connections. Nothing has been tried on it by then.
---@async
---@generic T
---@param route moonherd.SshRoute
---@param connect async fun(): T
---@return T
function M.outlast_shedding(route, connect)
  local patience = { seconds = route.timeout, pause = FIRST_PAUSE, longest = LONGEST_PAUSE }
  local connection, cause = retry.run(patience, connect)
  if cause then
    M.raise("CONNECT_ERROR", "%s", cause.msg)
  end
  return connection
end

return M

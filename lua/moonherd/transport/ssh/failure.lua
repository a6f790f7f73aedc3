---Why a connection could not be made, before the target's name is put in front of it.
local errors = require("moonherd.base.errors")

local M = {}

---The last three are not for users. NATIVE: OpenSSH may manage it. SHED: the server dropped us
---before the login. AGAIN: the route has learned something, and a new connection may do better.
---@alias moonherd.SshIssue "CONNECT_ERROR"|"AUTH_ERROR"|"HOST_KEY_ERROR"|"NATIVE"|"SHED"|"AGAIN"

---@param issue moonherd.SshIssue
---@param format string
---@param ... any
function M.raise(issue, format, ...)
  error(errors.new("moonherd/ssh", format:format(...), nil, issue))
end

return M

---The controller itself. Programs inherit our environment and working directory.
local process = require("moonherd.core.process")
local uv = require("luv")

---@class moonherd.LocalConnection: moonherd.Connection
local Local = {}
Local.__index = Local

---@param command string|string[]
---@return moonherd.Stream
function Local.exec(_, command)
  return process.spawn(type(command) == "table" and command or { "/bin/sh", "-c", command })
end

function Local.alive()
  return true
end

function Local.close() end

---@type moonherd.Transport
return {
  connect = function()
    local account = uv.os_get_passwd()
    return setmetatable({ user = account and account.username }, Local)
  end,
}

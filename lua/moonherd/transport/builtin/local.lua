---The controller itself. Programs inherit our environment and working directory.
local errors = require("moonherd.base.errors")
local options = require("moonherd.transport.options")
local tables = require("moonherd.base.tables")
local uv = require("luv")

---@class moonherd.LocalConnection: moonherd.Connection
local Local = {}
Local.__index = Local

---@param command string|string[]
---@param opts { tty: boolean? }
---@return moonherd.Stream
function Local.exec(_, command, opts)
  if opts.tty then
    error(errors.new("bolt/not-supported-error", "The local transport has no tty"))
  end
  local argv = type(command) == "table" and command or { "/bin/sh", "-c", command }
  return require("moonherd.core.process").spawn(argv)
end

function Local.alive()
  return true
end

function Local.close() end

---@type moonherd.BuiltinTransport
return {
  options = tables.merge(options.POSIX, {
    ["bundled-ruby"] = options.BOOLEAN,
    extensions = options.WORDS,
  }),

  connect = function()
    local account = uv.os_get_passwd()
    return setmetatable({ user = account and account.username }, Local)
  end,
}

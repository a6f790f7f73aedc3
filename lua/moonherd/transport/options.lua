---What transports build their `options` from: kinds of value, and the options that several share.
---The names are Bolt's.
local tables = require("moonherd.base.tables")
local transports = require("moonherd.transport")

local M = {}

M.TEXT = { scalar = "text" }
M.SECRET = { scalar = "secret" }
M.PATH = { scalar = "path" }
M.BOOLEAN = { scalar = "boolean" }
M.PORT = { scalar = "port" }
M.SECONDS = { scalar = "seconds" }
M.LIST = { items = M.TEXT }
M.WORDS = { scalar = "text", items = M.TEXT }

---@param shape moonherd.Shape
---@param value any
---@return moonherd.Shape
function M.default(shape, value)
  return tables.merge(shape, { default = value })
end

M.LOGIN = { host = M.TEXT, port = M.PORT, user = M.TEXT, password = M.SECRET }

---For any target that runs scripts and tasks.
M.STAGING = {
  cleanup = M.default(M.BOOLEAN, true),
  tmpdir = M.TEXT,
  interpreters = { values = M.WORDS },
}

---For any target with a POSIX shell.
M.POSIX = tables.merge(M.STAGING, {
  ["run-as"] = M.TEXT,
  ["run-as-command"] = M.LIST,
  ["sudo-executable"] = M.default(M.TEXT, "sudo"),
  ["sudo-password"] = M.SECRET,
})

M.CONTAINER = tables.merge(M.POSIX, { host = M.TEXT, tty = M.BOOLEAN, ["shell-command"] = M.TEXT })

local CUSTOM = { keys = tables.merge(M.POSIX, { password = M.SECRET }), values = {} }

---@param runtime moonherd.Runtime
---@return table<string, moonherd.Shape> shapes By transport, with those registered, now or later.
function M.new(runtime)
  local shapes = {}
  for name, transport in pairs(transports.builtin()) do
    shapes[name] = { keys = transport.options or {}, values = transport.any_options and {} }
  end
  return setmetatable(shapes, {
    __index = function(_, name)
      local known = transports.custom(runtime, name)
        or require("moonherd.transport.custom").load(runtime, name)
      return known and CUSTOM or nil
    end,
  })
end

return M

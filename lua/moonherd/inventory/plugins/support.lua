---What the built-in plugins share.
local errors = require("moonherd.base.errors")

local M = {
  TEXT = { scalar = "text" },
  PATH = { scalar = "path" },
  BOOLEAN = { scalar = "boolean" },
}

---@param format string
---@param ... any
---@return any never
function M.fail(format, ...)
  error(errors.new("bolt/plugin-error", format:format(...)))
end

---@param arguments table
---@param key string
---@return any value
function M.need(arguments, key)
  if arguments[key] == nil then
    M.fail("it needs '%s'", key)
  end
  return arguments[key]
end

---@param text string
---@param what string Whose text it is.
---@return any value
function M.decode(text, what)
  local value, _, line, cause = require("moonherd.core.json").decode(text)
  if value == nil then
    M.fail("%s is not JSON: %s, on line %s", what, cause, line)
  end
  return value
end

return M

---The pieces that a runner's job is written in. Each stays on one line.
local errors = require("moonherd.base.errors")
local quote = require("moonherd.core.quote")
local tables = require("moonherd.base.tables")

local M = {}

---@param value string
---@return string
function M.word(value)
  if value:find("\0", 1, true) then
    error(errors.new("bolt/validation-error", "A command, argument or path cannot hold a NUL byte"))
  end
  return quote.text(value)
end

---@param list string[]
---@return string
function M.words(list)
  return table.concat(tables.map(list, M.word), " ")
end

---@param failure string The mark that names it.
---@return string text To follow a command.
function M.or_fail(failure)
  return ("||{ _mark %s;exit 1;};"):format(failure)
end

return M

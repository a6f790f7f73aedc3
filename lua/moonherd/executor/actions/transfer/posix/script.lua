---What the POSIX transfers share to put their scripts together.
local scripts = require("moonherd.scripts")
local tables = require("moonherd.base.tables")
local text = require("moonherd.base.text")

local M = {}

M.PRELUDE = scripts["executor/actions/transfer/posix"].prelude
M.INSPECT = scripts["executor/actions/transfer/posix"].inspect
M.FIRST_BYTES = scripts["transport/shell/posix"].first_bytes

---@param path string On the target.
---@return string word One that no command takes for an option, with "~" as the home directory.
function M.path(path)
  local in_home = text.in_home(path)
  if in_home then
    return '"$HOME"/' .. text.shell_quote(in_home)
  end
  return text.shell_quote(path:find("^/") and path or "./" .. path)
end

---@param words table<string, string> Already quoted.
---@return string
function M.assign(words)
  return table.concat(tables.map(tables.sorted_keys(words), function(name)
    return ("%s=%s\n"):format(name, words[name])
  end))
end

return M

---What the controller's environment says.
local files = require("moonherd.base.files")

local M = {}

---@param name string
---@return string? value nil if it is empty, too.
function M.get(name)
  local value = os.getenv(name)
  return value ~= "" and value or nil
end

---@param name string
---@return string path Of a file that we keep for this user. XDG ignores a relative directory.
function M.state_path(name)
  local state = os.getenv("XDG_STATE_HOME") or ""
  return files.join(state:find("^/") and state or files.expand("~/.local/state"), "moonherd", name)
end

return M

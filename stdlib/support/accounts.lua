---What the types for users and groups share.
local M = {}

---@param name string
---@return string? mistake
function M.check_name(name)
  if not name:find("^[%w_][%w_.@-]*%$?$") or not name:find("%D") then
    return ("%q cannot be the name of a user or a group"):format(name)
  end
end

---@param entry string A line of the passwd, group or shadow file.
---@return string[] fields
function M.fields(entry)
  local fields = {}
  for field in (entry .. ":"):gmatch("([^:]*):") do
    fields[#fields + 1] = field
  end
  return fields
end

return M

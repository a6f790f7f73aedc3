---What the types for users and groups share.
local M = {}

M.LIBRARY = [[
account() {
  if command -v getent >/dev/null; then
    getent "$1" "$2" || [ $? = 2 ]
  else
    awk -F: -v name="$2" '$1 == name' "/etc/$1"
  fi
}
]]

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

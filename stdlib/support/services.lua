---What std.service and std.unit share.
local M = {}

local KINDS = " service socket timer path target mount automount swap slice scope device "

M.UNIT_DIRECTORY = "/etc/systemd/system"

---The files that std.unit has predicted in dry runs. Unlike others, systemd would have read them.
---@type table<moonherd.FileStatus, true>
M.loaded = setmetatable({}, { __mode = "k" })

---@param name string
---@return boolean
function M.is_name(name)
  return name:find("^[%w_][%w_.:@\\-]*$") ~= nil
end

---@param name string
---@return string unit As systemctl reads the name: without a kind at its end, it is a service's.
function M.with_kind(name)
  local kind = name:match("%.(%l+)$")
  return kind and KINDS:find(" " .. kind .. " ", 1, true) and name or name .. ".service"
end

---@param text string Lines of KEY=VALUE.
---@return table<string, any> fields Without those that are empty.
function M.parse(text)
  local fields = {}
  for key, value in text:gmatch("([%l_]+)=([^\n]*)") do
    fields[key] = value ~= "" and value or nil
  end
  return fields
end

return M

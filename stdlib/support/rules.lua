---Checks that several types make of their properties. Each gives what is wrong, or nil.
local M = {}

---@param want table
---@param ... string
---@return integer count How many of these properties are given.
function M.given(want, ...)
  local count = 0
  for _, name in ipairs({ ... }) do
    count = count + (want[name] ~= nil and 1 or 0)
  end
  return count
end

---@param want table
---@param ... string
---@return string?
function M.one_line(want, ...)
  for _, name in ipairs({ ... }) do
    local value = want[name]
    value = type(value) == "table" and value:unwrap() or value
    if value and value:find("[\r\n\0]") then
      return ("'%s' must be one line of text"):format(name)
    end
  end
end

---@param ... (string|integer)? Names of users or groups, or their numbers.
---@return string?
function M.accounts(...)
  for _, name in pairs({ ... }) do
    if type(name) == "string" and (name:find("[%c:,/]") or name:find("^[-+]")) then
      return ("%q cannot be the name of a user or a group"):format(name)
    end
  end
end

return M

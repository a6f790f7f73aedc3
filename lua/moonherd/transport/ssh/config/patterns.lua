---OpenSSH's patterns: `*`, `?`, and lists with `!`.
local glob = require("moonherd.base.glob")

local M = {}

---A bracket stands for itself, as in `[host]:2222`.
---@param pattern string
---@param text string
---@return boolean
function M.matches(pattern, text)
  return glob.matches(glob.without_sets(pattern), text)
end

---@param list string[]
---@param text string
---@return boolean matches Whether one of them matches, and none of those with `!`.
function M.any(list, text)
  local found = false
  for _, pattern in ipairs(list) do
    if pattern:sub(1, 1) ~= "!" then
      found = found or M.matches(pattern, text)
    elseif M.matches(pattern:sub(2), text) then
      return false
    end
  end
  return found
end

---@param text string
---@return string[] items What lies between its commas.
function M.split(text)
  local items = {}
  for item in text:gmatch("[^,]+") do
    items[#items + 1] = item
  end
  return items
end

---@param text string
---@return boolean literal Whether it matches only itself.
function M.is_literal(text)
  return not text:find("[*?!]")
end

return M

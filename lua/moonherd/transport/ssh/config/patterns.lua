---OpenSSH's patterns: `*`, `?`, and lists with `!`.
local M = {}

local STAR, QUESTION = ("*?"):byte(1, 2)

---It only ever returns to the last star, so no pattern takes exponential time.
---@param pattern string
---@param text string
---@return boolean
function M.matches(pattern, text)
  local p, t, star, resume = 1, 1, nil, 1
  while t <= #text do
    local wanted = pattern:byte(p)
    if wanted == STAR then
      if p == #pattern then
        return true
      end
      star, resume, p = p, t, p + 1
    elseif wanted == QUESTION or wanted == text:byte(t) then
      p, t = p + 1, t + 1
    elseif star then
      resume = resume + 1
      p, t = star + 1, resume
    else
      return false
    end
  end
  return not pattern:find("[^*]", p)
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

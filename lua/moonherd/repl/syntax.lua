---Where the end of unfinished Lua stands: in which calls, tables and string.
local M = {}

---An open bracket.
---@class moonherd.Frame
---@field bracket string
---@field callee string? For a call, the expression before it.
---@field arguments string[] The text of each item so far. The last is the open one.
---@field start integer Of the open item.

local CLOSING = { [")"] = "(", ["]"] = "[", ["}"] = "{" }

---@param text string
---@return string expression The chain of names, indices and calls that `text` ends with.
function M.last_expression(text)
  local reversed, at = text:reverse(), 1
  repeat
    local _, last = reversed:find("^[%w_]+", at)
    for _, pattern in ipairs({ "^%b)(", "^%b][", "^[.:]%f[^.:]" }) do
      last = last or select(2, reversed:find(pattern, at))
    end
    at = last and last + 1 or at
  until not last
  return text:sub(#text - at + 2)
end

---@param text string
---@param opening integer The position of a quote.
---@return integer? closing
local function end_of_string(text, opening)
  local at = opening ---@type integer?
  repeat
    at = text:find("[\\" .. text:sub(opening, opening) .. "]", assert(at) + 1)
    local is_escape = at and text:sub(at, at) == "\\"
    at = is_escape and at + 1 or at
  until not is_escape
  return at
end

---@param text string
---@return moonherd.Frame[] frames The outermost first.
---@return string? quoted What an open string holds so far.
function M.scan(text)
  local frames, quoted = {}, nil
  local at = text:find("[][(){},\"']")
  while at do
    local char, top = text:sub(at, at), frames[#frames]
    if char == '"' or char == "'" then
      local closing = end_of_string(text, at)
      quoted, at = not closing and text:sub(at + 1) or nil, closing or #text
    elseif char == "," and top then
      table.insert(top.arguments, text:sub(top.start, at - 1))
      top.start = at + 1
    elseif CLOSING[char] then
      frames[#frames] = nil
    elseif char ~= "," then
      local callee = char == "(" and M.last_expression(text:sub(1, at - 1)) or nil
      frames[#frames + 1] = { bracket = char, callee = callee, arguments = {}, start = at + 1 }
    end
    at = text:find("[][(){},\"']", at + 1)
  end
  for _, frame in ipairs(frames) do
    table.insert(frame.arguments, text:sub(frame.start))
  end
  return frames, quoted
end

return M

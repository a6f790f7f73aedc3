---Where the end of unfinished Lua stands: in which blocks, calls, tables and string.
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
  local reversed = text:reverse()
  local at = 1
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
  local frames = {}
  local quoted
  local at = text:find("[][(){},\"']")
  while at do
    local char = text:sub(at, at)
    local top = frames[#frames]
    if char == '"' or char == "'" then
      local closing = end_of_string(text, at)
      quoted = not closing and text:sub(at + 1) or nil
      at = closing or #text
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

-- stylua: ignore
local DEPTH = {
  ["function"] = 1, ["do"] = 1, ["if"] = 1, ["repeat"] = 1, ["("] = 1, ["["] = 1, ["{"] = 1,
  ["end"] = -1, ["until"] = -1, [")"] = -1, ["]"] = -1, ["}"] = -1,
}

---What the lines of an entry have left open.
---@class moonherd.Nesting
---@field depth integer Of blocks and brackets.
---@field opening string? Of a string or a comment that goes on in the next line.

---@param line string
---@param at integer Where a token starts.
---@return integer last Its last byte.
---@return string? opening If it goes on in the next line.
local function skip_token(line, at)
  local long = line:match("^%[=*%[", at) or line:match("^%-%-%[=*%[", at)
  local quote = line:match("^[\"']", at)
  if long then
    local _, last = line:find("]" .. long:match("=*%[$"):sub(1, -2) .. "]", at + #long, true)
    return last or #line, not last and long or nil
  elseif quote then
    local last = end_of_string(line, at)
    return last or #line, not last and line:find("\\z?%s*$") and quote or nil
  end
  return line:find("^%-%-", at) and #line or select(2, line:find("^[%w_]+", at)) or at
end

---Adds a line. Lua itself could tell only by compiling all the lines again, and only if they are right.
---@param nesting moonherd.Nesting
---@param line string
---@return boolean is_open
function M.follow(nesting, line)
  line = (nesting.opening or "") .. line
  local at = line:find("%S")
  while at do
    local last
    last, nesting.opening = skip_token(line, at)
    nesting.depth = nesting.depth + (DEPTH[line:sub(at, last)] or 0)
    at = line:find("%S", last + 1)
  end
  return nesting.depth > 0 or nesting.opening ~= nil
end

return M

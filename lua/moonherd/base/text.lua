---Small things to do with strings.
local M = {}

---@param count integer
---@param noun string One whose plural adds "s".
---@return string text Such as "2 targets".
function M.count(count, noun)
  return ("%d %s%s"):format(count, noun, count == 1 and "" or "s")
end

---@param text string
---@return string
function M.trim(text)
  local first = text:find("%S")
  return first and text:match("^.*%S", first) or ""
end

---@param text string
---@return integer characters Or bytes, if it is not UTF-8.
function M.length(text)
  return utf8.len(text) or #text
end

---@param path string
---@return string? rest What follows `~/`; nil if the path is neither that nor `~`.
function M.in_home(path)
  return path == "~" and "" or path:match("^~/(.*)")
end

---Quotes one word for a POSIX shell.
---@param word string
---@return string
function M.shell_quote(word)
  if word:find("^[%w_./,:@+-]+$") then
    return word
  end
  return "'" .. word:gsub("'", [['\'']]) .. "'"
end

---@param words string[]
---@return string command One that a POSIX shell splits into exactly these words.
function M.shell_join(words)
  local quoted = {}
  for i, word in ipairs(words) do
    quoted[i] = M.shell_quote(word)
  end
  return table.concat(quoted, " ")
end

return M

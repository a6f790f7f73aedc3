---Choosing lines by a regular expression or a Lua pattern. The two look alike, and a pattern that
---misses adds a second line where one should have been replaced. So a miss is refused if the line
---would match under another likely reading of the pattern.
local herd = require("moonherd")

local M = {}

---@alias moonherd.stdlib.LineTest fun(line: string): any

---A property that holds a Lua pattern, and its counterpart that holds a regular expression.
local REGEX_FOR = { match = "regex", after = "after_regex", before = "before_regex" }

local CLASSES = {
  a = "alpha",
  c = "cntrl",
  d = "digit",
  g = "graph",
  l = "lower",
  p = "punct",
  s = "space",
  u = "upper",
  w = "alnum",
  x = "xdigit",
}

---@param regex moonherd.Regex
---@return moonherd.stdlib.LineTest test It reads a line that is not UTF-8 as Latin-1, so that `.` matches.
local function regex_test(regex)
  return function(line)
    if not utf8.len(line) then
      line = line:gsub("[\128-\255]", function(byte)
        return utf8.char(byte:byte())
      end)
    end
    return regex:find(line) ~= nil
  end
end

---@param name string
---@param pattern string
---@return moonherd.stdlib.LineTest
local function lua_test(name, pattern)
  return function(line)
    local ok, found = pcall(string.find, line, pattern)
    if not ok then
      error(("'%s' is not a Lua pattern: %s"):format(name, found), 0)
    end
    return found
  end
end

---@param sign string What follows a `%` in a Lua pattern.
---@param in_set boolean
---@return string regex
local function translate_escape(sign, in_set)
  local class = CLASSES[sign:lower()]
  if not class then
    return sign:find("%p") and "\\" .. sign or "%" .. sign
  end
  class = ("[:%s%s:]"):format(sign:find("%u") and "^" or "", class)
  return in_set and class or "[" .. class .. "]"
end

---@param pattern string
---@param is_lua boolean
---@return moonherd.stdlib.LineTest? test For a regular expression that has Lua's `%` escapes in it.
local function mixed_test(pattern, is_lua)
  local pieces = {}
  local in_set = false
  local at = 1
  while at <= #pattern do
    local piece = pattern:match("^[%%\\].", at)
      or in_set and pattern:match("^%[:%l+:%]", at)
      or pattern:sub(at, at)
    at = at + #piece
    local is_lazy = is_lua and not in_set and (piece == "." or piece == "%s")
    if piece == "[" or piece == "]" then
      in_set = piece == "["
    end
    table.insert(pieces, piece:find("^%%.") and translate_escape(piece:sub(2), in_set) or piece)
    if is_lazy and pattern:sub(at, at) == "-" then
      table.insert(pieces, "*?")
      at = at + 1
    end
  end
  local regex = herd.regex(table.concat(pieces))
  return regex and regex_test(regex)
end

---@param pattern string
---@return moonherd.stdlib.LineTest test For plain text, apart from a `^` first and a `$` last.
local function plain_test(pattern)
  local start, text, finish = pattern:match("^(%^?)(.-)(%$?)$")
  local escaped = start .. text:gsub("%p", "%%%0") .. finish
  return function(line)
    return line:find(escaped)
  end
end

---@param want table
---@param name "match"|"after"|"before"
---@return string? pattern That of the property or of its counterpart.
function M.given(want, name)
  return want[REGEX_FOR[name]] or want[name]
end

---@param want table
---@param name "match"|"after"|"before"
---@return moonherd.stdlib.LineTest? test nil if neither the property nor its counterpart is given.
function M.test(want, name)
  local regex = want[REGEX_FOR[name]]
  if regex then
    return regex_test(assert(herd.regex(regex)))
  end
  return want[name] and lua_test(name, want[name])
end

---Raises if a line is missed only because of how the pattern is read. `want.line` itself may be.
---@param want table
---@param name "match"|"after"|"before"
---@param list string[]
---@return integer[] indexes Of the lines that match.
function M.find(want, name, list)
  local test = M.test(want, name)
  if not test then
    return {}
  end
  local pattern = M.given(want, name) --[[@as string]]
  local is_lua = want[name] ~= nil
  local as_mixed = mixed_test(pattern, is_lua)
  local as_plain = plain_test(pattern)
  local indexes = {}
  for index, line in ipairs(list) do
    if test(line) then
      table.insert(indexes, index)
    elseif line ~= want.line and (as_mixed and as_mixed(line) or as_plain(line)) then
      local message = is_lua
          and "'%s' misses line %d only because it is a Lua pattern, in which signs such as - ( ) [ ] need a %% before them: write that, or use '%s'"
        or "'%s' misses line %d only because it is a regular expression: write \\s for %%s, and a \\ before signs such as ( ) [ ] +"
      error(message:format(is_lua and name or REGEX_FOR[name], index, REGEX_FOR[name]), 0)
    end
  end
  return indexes
end

---@param want table
---@return string? mistake
function M.check(want)
  for name, counterpart in pairs(REGEX_FOR) do
    if want[name] and want[counterpart] then
      return ("give only one of '%s' and '%s'"):format(counterpart, name)
    elseif want[name] and want[name]:gsub("%%.", ""):find("[\\|]") then
      return ("'%s' is a Lua pattern: use '%s', or write %%s for \\s, and %%\\ or %%| for those signs"):format(
        name,
        counterpart
      )
    elseif want[counterpart] then
      local regex, why = herd.regex(want[counterpart])
      if not regex then
        return ("'%s' is not a regular expression: %s"):format(counterpart, why)
      end
    end
  end
  if M.given(want, "after") and M.given(want, "before") then
    return "it can go after a line or before one, not both"
  end
end

return M

---The text of target patterns: words, ranges and wildcards.
local errors = require("moonherd.base.errors")
local globs = require("moonherd.base.glob")
local uri = require("moonherd.inventory.uri")

local M = {}

M.MAX_NAMES = 1000000

---Splits at commas and white space, except for commas within brackets or braces.
---@param text string
---@param words string[] Gets them.
function M.split(text, words)
  for run in text:gsub("^\239\187\191", ""):gmatch("%S+") do
    local start, closer = 1, nil
    for at, mark in run:gmatch("()([,%[%]{}])") do
      if closer then
        closer = mark ~= closer and closer or nil
      elseif mark == "," then
        words[#words + 1] = at > start and run:sub(start, at - 1) or nil
        start = at + 1
      else
        closer = mark == "[" and "]" or mark == "{" and "}" or nil
      end
    end
    words[#words + 1] = start <= #run and run:sub(start) or nil
  end
end

local LETTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

---@param first string
---@param last string
---@param step integer?
---@return string[]? values
---@return string? why
local function range_values(first, last, step)
  local letters = first:find("^%a$") and last:find("^%a$")
  local from = letters and LETTERS:find(first)
    or first == "" and 0
    or first:find("^%d+$") and math.tointeger(tonumber(first))
  local to = letters and LETTERS:find(last) or last:find("^%d+$") and math.tointeger(tonumber(last))
  local width = first:find("^0.") and #first or 0
  if not (from and to and step) or step < 1 or width > 20 then
    return nil, "a range is two numbers or two letters, and perhaps a step, as in [01:40:2]"
  elseif from > to then
    return nil, "a range must run upwards"
  elseif width > 0 and #last ~= width then
    return nil, "with a leading zero, both ends of a range must be as wide"
  elseif (to - from) // step >= M.MAX_NAMES then
    return nil, ("it gives more than %d names"):format(M.MAX_NAMES)
  end
  local values, format = {}, width > 0 and "%0" .. width .. "d" or "%d"
  for i = from, to, step do
    values[#values + 1] = letters and LETTERS:sub(i, i) or format:format(i)
  end
  return values
end

---@param word string
---@param braces boolean?
---@return integer? start Of the first range or list.
---@return integer? after
---@return string[]? values nil if it is wrong.
---@return string? why
local function next_choice(word, braces)
  -- Two colons side by side are an IPv6 address.
  local start, first, last, step, after = word:match("()%[(%w*):(%w+):(%d+)%]()")
  local plain = { word:match("()%[(%w*):(%w+)%]()") }
  if plain[1] and (not start or plain[1] < start) then
    start, first, last, after = table.unpack(plain)
    step = 1
  end
  local open, list, close = word:match("(){([^{}]*)}()")
  if braces and open and (not start or open < start) then
    local values = {}
    for value in (list .. ","):gmatch("([^,]*),") do
      values[#values + 1] = value
    end
    return open, close, values
  elseif start then
    return start, after, range_values(first, last, math.tointeger(tonumber(step)))
  end
end

---Spells out `web[01:40]`, `rack[a:c]` and, if asked, `{web,db}1`.
---@param word string
---@param braces boolean?
---@return string[]? names
---@return string? why
function M.expand(word, braces)
  if not word:find("[%[{]") then
    return { word }
  end
  -- A password is taken as it is.
  local fixed = uri.without_password(word) ~= word and word:match("^.*@") or ""
  local parts, total, rest = {}, 1, word:sub(#fixed + 1)
  if #rest > 1024 then
    return nil, "it is longer than 1024 characters"
  end
  while true do
    local start, after, values, why = next_choice(rest, braces)
    if not (start and after) then
      break
    elseif not values then
      return nil, why
    end
    total = total * #values
    if total > M.MAX_NAMES then
      return nil, ("it gives more than %d names"):format(M.MAX_NAMES)
    end
    parts[#parts + 1], rest = { before = rest:sub(1, start - 1), values = values }, rest:sub(after)
  end
  local names = { fixed }
  for i, part in ipairs(parts) do
    local longer, tail = {}, i == #parts and rest or ""
    for _, name in ipairs(names) do
      for _, value in ipairs(part.values) do
        longer[#longer + 1] = name .. part.before .. value .. tail
      end
    end
    names = longer
  end
  return parts[1] and names or { word }
end

---@param word string
---@return boolean
function M.is_glob(word)
  return word:find("[*?%[%]]") ~= nil
    and not word:find("@", 1, true)
    and not word:find("://", 1, true)
    and not word:find("^%[[%x.]*:[%w:.%%]*%]")
end

---Matches without regard to case, and takes `[^a]` for `[!a]`.
---@param glob string
---@return fun(name: string): boolean
function M.glob(glob)
  local pieces = globs.compile((glob:lower():gsub("%[%^([^%]]+%])", "[!%1")))
  return function(name)
    return globs.matches(pieces, name:lower())
  end
end

---@param word string
---@param why string
---@return any never
function M.refuse(word, why)
  local msg = ("Invalid target '%s': %s."):format(uri.without_password(word), why)
  error(errors.locate(errors.new("bolt.inventory/validation-error", msg)))
end

return M

---The text of target patterns: words, ranges and wildcards.
local errors = require("moonherd.base.errors")
local globs = require("moonherd.base.glob")
local tables = require("moonherd.base.tables")
local uri = require("moonherd.inventory.uri")

local M = {}

M.MAX_NAMES = 1000000
local TOO_MANY = ("it gives more than %d names"):format(M.MAX_NAMES)
local CLOSERS = { ["["] = "]", ["{"] = "}" }

---Splits at commas and white space, except for commas within brackets or braces.
---@param text string
---@param words string[] Gets them.
function M.split(text, words)
  for run in text:gsub("^\239\187\191", ""):gmatch("%S+") do
    local start = 1
    local closer
    for at, mark in run:gmatch("()([,%[%]{}])") do
      if mark == closer then
        closer = nil
      elseif not closer and mark == "," then
        words[#words + 1] = at > start and run:sub(start, at - 1) or nil
        start = at + 1
      elseif not closer then
        closer = CLOSERS[mark]
      end
    end
    words[#words + 1] = start <= #run and run:sub(start) or nil
  end
end

local LETTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

---@param text string
---@return integer? value nil unless it is digits that fit an integer.
local function to_integer(text)
  return text:find("^%d+$") and math.tointeger(tonumber(text))
end

---@param first string
---@param last string
---@param step integer?
---@return string[]? values
---@return string? why
local function range_values(first, last, step)
  local letters = first:find("^%a$") and last:find("^%a$")
  local from, to
  if letters then
    from = LETTERS:find(first)
    to = LETTERS:find(last)
  else
    from = first == "" and 0 or to_integer(first)
    to = to_integer(last)
  end
  local width = first:find("^0.") and #first or 0
  if not (from and to and step) or step < 1 or width > 20 then
    return nil, "a range is two numbers or two letters, and perhaps a step, as in [01:40:2]"
  elseif from > to then
    return nil, "a range must run upwards"
  elseif width > 0 and #last ~= width then
    return nil, "with a leading zero, both ends of a range must be as wide"
  elseif (to - from) // step >= M.MAX_NAMES then
    return nil, TOO_MANY
  end
  local values = {}
  local format = width > 0 and "%0" .. width .. "d" or "%d"
  for i = from, to, step do
    values[#values + 1] = letters and LETTERS:sub(i, i) or format:format(i)
  end
  return values
end

---A range as clush and Slurm spell it. Digits alone, as in `[135]`, are a wildcard's set.
local HOST_LIST = "()%[(%d+[,-][%d,/-]*)%]()"

---@param text string Such as "1-3,7", "01-10" or "1-9/2".
---@return string[]? values
---@return string? why
local function host_list_values(text)
  local values = {}
  for item in (text .. ","):gmatch("([^,]*),") do
    local first, last, step = item:match("^(%d+)%-(%d+)/?(%d*)$")
    first = first or item:match("^%d+$")
    if not first then
      return nil, "a range is numbers and spans between commas, as in [1-3,7]"
    end
    local from = to_integer(first)
    local to = to_integer(last or first)
    local by = math.tointeger(tonumber(step) or 1)
    if not (from and to and by) or by < 1 or #first > 20 or from > to then
      return nil, "a range must run upwards"
    elseif last and last:find("^0.") and #last ~= #first then
      return nil, "with a leading zero, both ends of a range must be as wide"
    elseif (to - from) // by >= M.MAX_NAMES - #values then
      return nil, TOO_MANY
    end
    for i = from, to, by do
      values[#values + 1] = ("%0" .. #first .. "d"):format(i)
    end
  end
  return values
end

---@param word string
---@param is_pattern boolean?
---@return integer? start Of the first range or list.
---@return integer? after
---@return string[]? values nil if it is wrong.
---@return string? why
local function next_choice(word, is_pattern)
  -- Two colons side by side are an IPv6 address.
  local start, first, last, step, after = word:match("()%[(%w*):(%w+):(%d+)%]()")
  local plain = { word:match("()%[(%w*):(%w+)%]()") }
  if plain[1] and (not start or plain[1] < start) then
    start, first, last, after = table.unpack(plain)
    step = 1
  end
  local open, list, close = word:match("(){([^{}]*)}()")
  local bracket, numbers, beyond = word:match(HOST_LIST)
  if is_pattern and bracket and bracket < math.min(start or #word, open or #word) then
    return bracket, beyond, host_list_values(numbers)
  elseif is_pattern and open and (not start or open < start) then
    local values = {}
    for value in (list .. ","):gmatch("([^,]*),") do
      values[#values + 1] = value
    end
    return open, close, values
  elseif start then
    return start, after, range_values(first, last, math.tointeger(tonumber(step)))
  end
end

---Spells out `web[01:40]`, `rack[a:c]` and, in a pattern, `{web,db}1` and `node[1-3,7]`.
---@param word string
---@param is_pattern boolean? It is a pattern's word, not an inventory's.
---@return string[]? names
---@return string? why
function M.expand(word, is_pattern)
  if not word:find("[%[{]") then
    return { word }
  end
  -- A password is taken as it is.
  local fixed = uri.without_password(word) ~= word and word:match("^.*@") or ""
  local parts = {}
  local total = 1
  local rest = word:sub(#fixed + 1)
  if #rest > 1024 then
    return nil, "it is longer than 1024 characters"
  end
  while true do
    local start, after, values, why = next_choice(rest, is_pattern)
    if not (start and after) then
      break
    elseif not values then
      return nil, why
    end
    total = total * #values
    if total > M.MAX_NAMES then
      return nil, TOO_MANY
    end
    parts[#parts + 1] = { before = rest:sub(1, start - 1), values = values }
    rest = rest:sub(after)
  end
  local names = { fixed }
  for i, part in ipairs(parts) do
    local longer = {}
    local tail = i == #parts and rest or ""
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
  local lower = glob:lower():gsub("%[%^([^%]]+%])", "[!%1")
  return function(name)
    return globs.matches(lower, name:lower())
  end
end

---@param word string
---@return boolean is_host_list Whether it is a bare name with a range such as `[1-10]`.
function M.is_host_list(word)
  return word:find(HOST_LIST) ~= nil and M.is_glob(word)
end

---@param name string
---@return string name With no zeros before its numbers.
function M.unpadded(name)
  return (name:gsub("%f[%d]0+(%d)", "%1"))
end

---@param names string[] Each may have wildcards.
---@return fun(name: string): boolean matches As `glob` does, for any of them.
function M.any_of(names)
  local spelled = {}
  local wildcards = {}
  for _, name in ipairs(names) do
    if M.is_glob(name) then
      table.insert(wildcards, M.glob(name))
    else
      spelled[name:lower()] = true
    end
  end
  return function(name)
    return spelled[name:lower()]
      or tables.find(wildcards, function(matches)
          return matches(name)
        end)
        ~= nil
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

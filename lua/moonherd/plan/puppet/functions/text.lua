---The functions on text. What they make of a secret is a secret.
local errors = require("moonherd.base.errors")
local json = require("moonherd.core.json")
local tables = require("moonherd.base.tables")
local text = require("moonherd.base.text")
local values = require("moonherd.plan.puppet.values")

local PATTERN = "Variant[String, Regexp]"

---@type table<string, moonherd.Builtin>
local M = {}

---Lets a function of a string take an array of them too.
---@param fn fun(subject: string, ...: any): any
---@return fun(value: any, ...: any): any
local function each_string(fn)
  local function apply(value, ...)
    if not values.is_array(value) then
      return type(value) == "string" and (fn(value, ...)) or value
    end
    local changed = json.array()
    for i, item in ipairs(value) do
      changed[i] = apply(item, ...)
    end
    return changed
  end
  return apply
end

for name, fn in pairs({
  upcase = string.upper,
  downcase = string.lower,
  strip = text.trim,
  lstrip = function(subject)
    return subject:sub(subject:find("%S") or #subject + 1)
  end,
  rstrip = function(subject)
    return subject:match("^.*%S") or ""
  end,
  chomp = function(subject)
    local ending = subject:match("\r\n$", -2) or subject:match("[\r\n]", -1) or ""
    return subject:sub(1, #subject - #ending)
  end,
  capitalize = function(subject)
    return subject:sub(1, 1):upper() .. subject:sub(2):lower()
  end,
}) do
  M[name] = { "Variant[String, Numeric, Array]", secrets = "kept", run = each_string(fn) }
end

M.join = { "Array", "?String", secrets = "kept" }
function M.join.run(list, separator)
  return table.concat(tables.map(values.flatten(list), values.text), separator)
end

---Iterates over a pattern's matches, giving the first and last byte and the groups of each.
---@param subject string
---@param pattern string|moonherd.Regexp
---@return function
local function matches(subject, pattern)
  local regex = values.regexp(pattern).regex
  local at = 1
  return function()
    local first, last, groups = regex:find(subject, at)
    if not first then
      return
    elseif first > #subject then
      at = #subject + 2 -- Past the empty match at the end.
    elseif last >= first then
      at = last + 1
    else
      at = subject:match("^.?[\x80-\xBF]*()", first) -- After an empty match, a whole character on.
    end
    return first, last, groups
  end
end

M.split = { "String", PATTERN, secrets = "kept" }
function M.split.run(subject, pattern)
  local fields = json.array(values.regexp(pattern).regex:split(subject))
  while fields[#fields] == "" do
    fields[#fields] = nil
  end
  return fields
end

M.match = { "Variant[String, Array[String]]", PATTERN }
M.match.run = each_string(function(subject, pattern)
  local _, _, groups = values.regexp(pattern).regex:find(subject)
  if not groups then
    return values.UNDEF
  end
  local found = json.array()
  for i = 0, #groups do
    found[i + 1] = groups[i] or values.UNDEF
  end
  return found
end)

---@param replacement string|table With `\1` for a group, or a hash by what matched.
---@param groups (string|false)[]
---@return string
local function expand(replacement, groups)
  if type(replacement) == "table" then
    return values.text(replacement[groups[0]])
  end
  return (
    replacement:gsub("\\([%d&\\])", function(which)
      return which == "\\" and which or groups[tonumber(which) or 0] or ""
    end)
  )
end

M.regsubst = {
  "Variant[String, Array[String]]",
  PATTERN,
  "Variant[String, Hash]",
  "?Optional[Pattern[/\\A[GEIM]*\\z/]]",
  secrets = "kept",
}
M.regsubst.run = each_string(function(subject, pattern, replacement, flags)
  flags = values.to_lua(flags) or ""
  local modes = flags:gsub(".", { G = "", E = "(?x)", I = "(?i)", M = "(?m)" })
  local pieces = {}
  local at = 1
  for first, last, groups in matches(subject, modes .. (pattern.source or pattern)) do
    pieces[#pieces + 1] = subject:sub(at, first - 1) .. expand(replacement, groups)
    at = last + 1
    if not flags:find("G") then
      break
    end
  end
  return table.concat(pieces) .. subject:sub(at)
end)

---@param specification string Flags, width and precision.
---@param letter string
---@param value any
---@return string
local function format_one(specification, letter, value)
  if letter == "s" then -- Lua would count bytes, and refuses wide fields.
    local width, precision = specification:match("(%d*)%.?(%d*)$")
    local characters = values.characters(values.text(value))
    local count = math.min(tonumber(precision) or #characters, #characters)
    local shown = table.concat(characters, "", 1, count)
    local padding = (" "):rep(math.min(tonumber(width) or 0, 1 << 16) - count)
    return specification:find("-", 1, true) and shown .. padding or padding .. shown
  end
  local number = tonumber(value)
  number = number and letter:find("[dixXoc]") and math.modf(number) or number
  local ok, formatted = pcall(string.format, "%" .. specification .. letter, number)
  if not (ok and letter:find("[dixXocfeEgG]")) then
    errors.misuse(
      "'sprintf' cannot format %s with %%%s%s",
      values.kind(value),
      specification,
      letter
    )
  end
  return formatted
end

M.sprintf = { "String", "*Any", secrets = "kept" }
function M.sprintf.run(format, ...)
  local arguments = { ... }
  local used = 0
  return (
    format:gsub("%%([-+ #%d.]*)(.?)", function(specification, letter)
      if letter == "%" then
        return "%"
      end
      used = used + 1
      if arguments[used] == nil then
        errors.misuse("'sprintf' has too few arguments for its format")
      end
      return format_one(specification, letter, arguments[used])
    end)
  )
end

---@param version string
---@return string[] pieces Each a dash, a dot, digits, or anything else.
local function version_pieces(version)
  local pieces = {}
  local at = 1
  while at <= #version do
    local piece = version:match("^%d+", at) or version:match("^[^-.%d]+", at) or version:sub(at, at)
    pieces[#pieces + 1] = piece
    at = at + #piece
  end
  return pieces
end

local SEPARATORS = { ["-"] = 1, ["."] = 2 }

M.versioncmp = { "String", "String" }
function M.versioncmp.run(left, right)
  local left_pieces = version_pieces(left)
  local right_pieces = version_pieces(right)
  for i = 1, math.min(#left_pieces, #right_pieces) do
    local a = left_pieces[i]:upper()
    local b = right_pieces[i]:upper()
    if a ~= b and (SEPARATORS[a] or SEPARATORS[b]) then
      return (SEPARATORS[a] or 3) < (SEPARATORS[b] or 3) and -1 or 1
    elseif a ~= b and a:find("^[1-9]") and b:find("^[1-9]") and #a ~= #b then
      return #a < #b and -1 or 1
    elseif a ~= b then
      return a < b and -1 or 1
    end
  end
  if left == right then
    return 0
  end
  return left < right and -1 or 1
end

-- From here on, the commonest functions of Puppet's stdlib module.

M.shell_escape = { "Scalar", secrets = "kept" }
function M.shell_escape.run(word)
  return text.shell_quote(values.text(word))
end

M.shell_join = { "Array", secrets = "kept" }
function M.shell_join.run(words)
  return text.shell_join(tables.map(words, values.text))
end

M.shellquote = { "*Any", secrets = "kept" }
function M.shellquote.run(...)
  return M.shell_join.run(values.flatten({ ... }))
end

return M

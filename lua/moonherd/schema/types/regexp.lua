---Regular expressions in Ruby's dialect, which Bolt's types and plans are written in.
local errors = require("moonherd.base.errors")

local M = {}

---@type table<string, moonherd.Regex>
local compiled = setmetatable({}, { __mode = "v" })

local ESCAPES = { h = "[[:xdigit:]]", H = "[[:^xdigit:]]" }

---Ruby's `\h` is a hexadecimal digit, its `\u` a code point, and its option `m` is Perl's `s`.
---@param source string
---@return string
local function translate(source)
  local pieces = {}
  local at = 1
  local in_class = false
  while at <= #source do
    local piece = source:match("^\\u%x%x%x%x", at)
      or source:match("^\\.", at)
      or (in_class and source:match("^%[:%^?%l+:%]", at))
      or (not in_class and source:match("^%(%?[imx-]+[:)]", at))
      or source:sub(at, at)
    at = at + #piece
    local hex = piece:sub(1, 1) == "\\" and ESCAPES[piece:sub(2)]
    if piece == "[" or piece == "]" then
      in_class = piece == "["
    elseif hex then
      piece = in_class and hex:sub(2, -2) or hex
    elseif piece:find("^\\u") then
      piece = "\\x" .. (#piece > 2 and "{" .. piece:sub(3) .. "}" or "")
    elseif piece:find("^%(%?") then
      piece = piece:gsub("m", "s")
    end
    pieces[#pieces + 1] = piece
  end
  return table.concat(pieces)
end

---Raises if it is not valid. As in Ruby, `^` and `$` match at every line.
---@param source string
---@return moonherd.Regex
function M.compile(source)
  local regex = compiled[source]
  if regex then
    return regex
  end
  local made, why = require("moonherd.core.regex").compile(translate(source), "m")
  compiled[source] = made or errors.misuse("/%s/ is not a regular expression: %s", source, why)
  return compiled[source]
end

return M

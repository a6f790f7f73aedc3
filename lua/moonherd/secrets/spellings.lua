---The ways in which programs write a text. `docs/run/secrets.md` lists them for users.
local clean = require("moonherd.core.terminal").clean
local json = require("moonherd.core.json")

local M = {}

local NON_ASCII_CHARACTER = "[\xC2-\xF4][\x80-\xBF]*"
-- stylua: ignore
local BASH_ESCAPES = {
  ["\a"] = "\\a", ["\b"] = "\\b", ["\27"] = "\\E", ["\f"] = "\\f", ["\n"] = "\\n",
  ["\r"] = "\\r", ["\t"] = "\\t", ["\v"] = "\\v", ["\\"] = "\\\\", ["'"] = "\\'",
}

---@param character string Valid UTF-8.
---@return string
local function unicode_escape(character)
  local code = utf8.codepoint(character)
  if code < 0x10000 then
    return ("\\u%04x"):format(code)
  end
  code = code - 0x10000
  return ("\\u%04x\\u%04x"):format(0xD800 | code >> 10, 0xDC00 | code & 0x3FF)
end

---@param byte string
---@return string
local function percent_escape(byte)
  return ("%%%02X"):format(byte:byte())
end

---@param byte string
---@return string
local function bash_escape(byte)
  return BASH_ESCAPES[byte] or ("\\%03o"):format(byte:byte())
end

---@param text string
---@param add fun(spelling: string)
local function in_json(text, add)
  local plain = json.escape(text)
  local ascii = plain:gsub(NON_ASCII_CHARACTER, unicode_escape)
  add(plain)
  add(ascii) -- Python, jq -a
  add(ascii:gsub("/", "\\/")) -- PHP
  add(plain:gsub("[<>&]", unicode_escape)) -- Go
end

---@param text string
---@param add fun(spelling: string)
local function in_urls(text, add)
  local strict = text:gsub("[^%w._~-]", percent_escape)
  add(strict)
  add(strict:gsub("%%20", "+")) -- In a form
  add(strict:gsub("%%2F", "/")) -- In a path
  add(text:gsub("[^%w._~!*'()-]", percent_escape)) -- JavaScript's encodeURIComponent
end

---@param text string
---@param add fun(spelling: string)
local function in_shell_words(text, add)
  add(text:gsub("'", [['\'']]))
  add(text:gsub("'", [['"'"']])) -- Python's shlex.quote
  -- Bash's printf %q. It turns to $'...' for what its locale cannot print.
  add(
    text:gsub("[ !\"$&'()*,;<>?[\\%]^`{|}]", "\\%0"):gsub("^[#~]", "\\%0"):gsub("([:=])~", "%1\\~")
  )
  add(text:gsub("[%c\\']", bash_escape))
  add(text:gsub("[%c\\'\x80-\xFF]", bash_escape))
end

---Calls `add` with the text itself, and with each other spelling of it, some more than once.
---@param text string
---@param add fun(spelling: string, ...: any)
function M.each(text, add)
  add(text)
  if text:find("[^%w._-]") then
    in_json(text, add)
    in_urls(text, add)
    in_shell_words(text, add)
    add(clean(text)) -- On our own display
  end
end

return M

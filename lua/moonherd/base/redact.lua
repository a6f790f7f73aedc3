---Takes out the secrets that nobody wrapped, for what is written down about a run.
local json = require("moonherd.core.json")
local sensitive = require("moonherd.base.sensitive")

local M = {}

local DEEPEST = 64
local SECRET_NAMES = { "password", "passwd", "passphrase", "secret", "token", "api_?key" }

---@param text string
---@return string text Without the password of any URL in it.
function M.text(text)
  if not text:find("://", 1, true) then
    return text
  end
  return (text:gsub("(://[^:/@%s]*):[^/%s]*@", "%1@"))
end

---A target needs no scheme, and its password may hold slashes.
---@param text string
---@return string
local function without_logins(text)
  return (
    text:gsub("[^%s,]+", function(word)
      local colon = word:find(":", word:match("://()") or 1, true)
      local at = word:match("^.*()@")
      return colon and at and colon < at and word:sub(1, colon - 1) .. word:sub(at) or word
    end)
  )
end

---@param name any
---@return boolean
local function is_secret_name(name)
  for _, pattern in ipairs(SECRET_NAMES) do
    if tostring(name):lower():find(pattern) then
      return true
    end
  end
  return false
end

---@param value any
---@param strict boolean
---@param enclosing table<table, true>
---@param depth integer
---@return any
local function copy(value, strict, enclosing, depth)
  local kind, meta = type(value), getmetatable(value)
  if kind == "string" then
    return strict and without_logins(value) or M.text(value)
  elseif kind == "number" then
    return value - value == 0 and value or tostring(value) -- JSON has no infinity and no NaN.
  elseif kind == "boolean" or value == nil or value == json.null then
    return value
  elseif enclosing[value] or depth > DEEPEST then
    return "(nested too deeply)"
  elseif type(meta) == "table" and meta.__data then
    local ok, data = pcall(meta.__data, value)
    return copy(ok and data or not ok and "(not data)", strict, enclosing, depth + 1)
  elseif kind ~= "table" or meta and meta.__index then
    return ("(a %s)"):format(type(meta) == "table" and meta.__name or kind)
  end
  local result = json.is_array(value) and json.array() or json.object({}, meta and meta.__order)
  enclosing[value] = true
  for key, item in next, value do
    local hidden = strict and type(item) ~= "boolean" and is_secret_name(key)
    local name = math.type(key) == "integer" and key or M.text(tostring(key))
    result[name] = hidden and sensitive.PLACEHOLDER or copy(item, strict, enclosing, depth + 1)
  end
  enclosing[value] = nil
  return result
end

---@param value any
---@return any data Plain data that JSON can hold, whatever the value was, with `text` applied.
function M.data(value)
  return copy(value, false, {}, 1)
end

---As `data`, and also hides the passwords of targets, and values under names such as "password".
---@param parameters table
---@return table
function M.parameters(parameters)
  return copy(parameters, true, {}, 1)
end

return M

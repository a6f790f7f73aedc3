---Takes out the secrets that nobody wrapped, for what is written down about a run.
local clean = require("moonherd.core.terminal").clean
local json = require("moonherd.core.json")
local known_secrets = require("moonherd.secrets.known")
local results = require("moonherd.core.result")
local secret_names = require("moonherd.secrets.names")
local walk = require("moonherd.secrets.walk")

local M = {}

local MAX_DEPTH = 64
local EXCERPT_BYTES = 500

---A URL holds no quote or backslash, so this leaves JSON valid.
---@param text string
---@return string
function M.without_url_passwords(text)
  if not (text:find("://", 1, true) and text:find("@", 1, true)) then
    return text
  end
  return (text:gsub('(://[^:/@%s"\\]*):[^/%s"\\]*@', "%1@"))
end

---@param text string
---@return string text Without the secrets that were remembered, or the password of any URL.
function M.text(text)
  return M.without_url_passwords(known_secrets.hide(text))
end

---Cleaning drops colour codes, which may have stood within a secret, so it comes first.
---@param text string
---@return string text Safe to show, and without secrets.
function M.shown(text)
  return M.text(clean(text))
end

---For a message that quotes what may be huge. Secrets go first, since half of one is not recognised.
---@param text string
---@param bytes integer? The most to keep; by default 500.
---@return string text With dots, if it was cut.
function M.excerpt(text, bytes)
  bytes = bytes or EXCERPT_BYTES
  text = #text > bytes and M.text(text) or text
  return #text <= bytes and text or text:sub(1, bytes):gsub("[\xC0-\xFF][\x80-\xBF]*$", "") .. "..."
end

---A target needs no scheme, and its password may hold slashes.
---@param text string
---@return string
local function without_logins(text)
  if not text:find("@", 1, true) then
    return text
  end
  return (
    text:gsub("[^%s,]+", function(word)
      local colon = word:find(":", word:match("://()") or 1, true)
      local at = word:match("^.*()@")
      return colon and at and colon < at and word:sub(1, colon - 1) .. word:sub(at) or word
    end)
  )
end

---@param key any
---@return string|integer key Masked only if all of it is a secret, as it may be a field's name.
local function safe_key(key)
  if math.type(key) == "integer" then
    return key
  elseif type(key) == "string" and known_secrets.is(key) then
    return known_secrets.PLACEHOLDER
  end
  return M.without_url_passwords(tostring(key))
end

---@param hide fun(value: any, key: any): any Gives what to write for a value, or nil.
---@return moonherd.Visitor visit One that leaves only what JSON can hold.
local function to_json_data(hide)
  local enclosing = {}
  local function visit(value, key, depth)
    local kind = type(value)
    local meta = getmetatable(value)
    local hidden = hide(value, key)
    if hidden then
      return hidden
    elseif kind == "number" then
      return value - value == 0 and value or tostring(value) -- JSON has no infinity and no NaN.
    elseif
      kind == "boolean"
      or value == nil
      or value == json.null
      or results.is_long_text(value)
    then
      return value
    elseif enclosing[value] or depth > MAX_DEPTH then
      return "(nested too deeply)"
    elseif type(meta) == "table" and meta.__data then
      local ok, data = pcall(meta.__lazy_data or meta.__data, value)
      return ok and walk.map(data, visit, depth + 1) or "(not data)"
    elseif not walk.is_container(value) then
      return ("(a %s)"):format(type(meta) == "table" and meta.__name or kind)
    end
    enclosing[value] = true
    local copy = json.is_array(value) and json.array() or json.object({}, meta and meta.__order)
    for name, item in next, walk.map_within(value, visit, depth + 1) do
      copy[safe_key(name)] = item
    end
    enclosing[value] = nil
    return copy
  end
  return visit
end

---@param value any
---@return string?
local function hide_in_text(value)
  return type(value) == "string" and M.text(value) or nil
end

---@param value any
---@param key any
---@return string?
local function hide_in_parameter(value, key)
  if type(value) ~= "boolean" and secret_names.mentions_secret(key) then
    return known_secrets.PLACEHOLDER
  elseif type(value) == "number" and known_secrets.is(value) then
    return known_secrets.PLACEHOLDER
  end
  return type(value) == "string" and without_logins(known_secrets.hide(value)) or nil
end

---@param value any
---@return any data Plain data that JSON can hold, whatever the value was, with `text` applied.
function M.data(value)
  return walk.map(value, to_json_data(hide_in_text), 1)
end

---As `data`, and also hides the passwords of targets, and values under names such as "password".
---@param parameters table
---@return table
function M.parameters(parameters)
  return walk.map(parameters, to_json_data(hide_in_parameter), 1)
end

return M

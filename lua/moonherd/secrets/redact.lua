---Takes out the secrets that nobody wrapped, for what is written down about a run.
local clean = require("moonherd.core.terminal").clean
local json = require("moonherd.core.json")
local known_secrets = require("moonherd.secrets.known")
local results = require("moonherd.core.result")
local sensitive = require("moonherd.secrets.sensitive")
local tables = require("moonherd.base.tables")

local M = {}

local DEEPEST, EXCERPT_BYTES = 64, 500
local SECRET_NAMES =
  { "passw", "passphrase", "%f[%a]pass$", "secret", "token", "key.data", "api.?key" }
-- stylua: ignore
local ABOUT_SECRETS = tables.set({
  "age", "auth", "authentication", "dir", "directory", "file", "length", "lifetime", "mode",
  "mount", "name", "path", "policy", "prompt", "ttl", "type", "url", "user",
})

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

---@param name string
---@return boolean
local function sounds_secret(name)
  local lower = name:lower()
  for _, pattern in ipairs(SECRET_NAMES) do
    if lower:find(pattern) then
      return lower ~= "token-file" -- That of pcp is only a path.
    end
  end
  return false
end

-- Large data has the same few names over and over. The collector empties this now and then.
local recent = setmetatable({}, { __mode = "v" })

---Vars, parameters and the like are free-form, so their names are all there is to go by.
---@param name any
---@return boolean
function M.is_secret_name(name)
  if type(name) ~= "string" then
    return type(name) ~= "number" and sounds_secret(tostring(name))
  end
  local verdicts = recent.verdicts or {}
  if verdicts[name] == nil then
    recent.verdicts, verdicts[name] = verdicts, sounds_secret(name)
  end
  return verdicts[name]
end

---@param value any
---@param strict boolean
---@param enclosing table<table, true>
---@param depth integer
---@return any
local function copy(value, strict, enclosing, depth)
  local kind, meta = type(value), getmetatable(value)
  if kind == "string" then
    return strict and without_logins(known_secrets.hide(value)) or M.text(value)
  elseif kind == "number" then
    return value - value == 0 and value or tostring(value) -- JSON has no infinity and no NaN.
  elseif kind == "boolean" or value == nil or value == json.null or results.is_long_text(value) then
    return value
  elseif enclosing[value] or depth > DEEPEST then
    return "(nested too deeply)"
  elseif type(meta) == "table" and meta.__data then
    local ok, data = pcall(meta.__lazy_data or meta.__data, value)
    return copy(ok and data or not ok and "(not data)", strict, enclosing, depth + 1)
  elseif kind ~= "table" or meta and meta.__index then
    return ("(a %s)"):format(type(meta) == "table" and meta.__name or kind)
  end
  local result = json.is_array(value) and json.array() or json.object({}, meta and meta.__order)
  enclosing[value] = true
  for key, item in next, value do
    local hidden = strict and type(item) ~= "boolean" and M.is_secret_name(key)
    local name = math.type(key) == "integer" and key
      or type(key) == "string"
        and known_secrets.hide(key) == sensitive.PLACEHOLDER
        and sensitive.PLACEHOLDER -- Not a part of one: it may be a field's name.
      or M.without_url_passwords(tostring(key))
    result[name] = hidden and sensitive.PLACEHOLDER or copy(item, strict, enclosing, depth + 1)
  end
  enclosing[value] = nil
  return result
end

---A `password_file` only tells of a secret. To mask its value everywhere would spoil output.
---@param name any
---@return boolean
local function names_a_secret(name)
  if type(name) ~= "string" or not M.is_secret_name(name) then
    return false
  end
  return not ABOUT_SECRETS[(name:match("%u?%l+$") or name:match("%u*$")):lower()]
end

---@param value any
---@param is_secret boolean
---@param seen table<table, true>
local function remember(value, is_secret, seen)
  if type(value) == "string" and is_secret then
    known_secrets.add(value)
  elseif tables.is_plain(value) and not seen[value] then
    seen[value] = true
    for key, item in next, value do
      remember(item, is_secret or names_a_secret(key), seen)
    end
  end
end

---From now on, masks wherever they turn up the texts that have a name such as "password".
---@param values table? Parameters, variables or the like.
function M.remember(values)
  remember(values, false, {})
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

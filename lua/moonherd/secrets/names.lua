---Tells secrets by their names. Vars, parameters and the like are free-form, so nothing else can.
local known_secrets = require("moonherd.secrets.known")
local tables = require("moonherd.base.tables")
local walk = require("moonherd.secrets.walk")

local M = {}

local MENTIONS = { "passw", "passphrase", "%f[%a]pass$", "secret", "token", "key.data", "api.?key" }
-- stylua: ignore
local ENDINGS = {
  "passwords?$", "passwd$", "passphrases?$", "%f[%a]pass$", "secrets?$", "tokens?$", "key.data$",
  "api.?keys?$",
}
---Words that may follow one of those endings, since they only say which secret, or in what form.
-- stylua: ignore
local QUALIFIERS = {
  "access", "admin", "b", "base", "confirm", "confirmation", "crypt", "crypted", "current", "data",
  "dev", "encrypted", "hash", "hashed", "hex", "id", "key", "keys", "new", "old", "plain",
  "previous", "prod", "production", "root", "staging", "string", "test", "text", "value",
}
---What a switch such as USE_TOKEN holds.
-- stylua: ignore
local SWITCH_VALUES = tables.set({
  "true", "false", "yes", "no", "on", "off", "enabled", "disabled", "none", "null",
})

---Large data has the same few names over and over. The collector empties the cache now and then.
---@param test fun(lower_case_name: string): boolean
---@return fun(name: any): boolean
local function cached(test)
  local cache = setmetatable({}, { __mode = "v" })
  return function(name)
    if type(name) ~= "string" then
      return false
    end
    local answers = cache.answers or {}
    if answers[name] == nil then
      answers[name] = test(name:lower())
      cache.answers = answers
    end
    return answers[name]
  end
end

---@param name string
---@param patterns string[]
---@return boolean
local function matches_any(name, patterns)
  return tables.find(patterns, function(pattern)
    return name:find(pattern)
  end) ~= nil
end

---@param name string In lower case.
---@return boolean
local function ends_in_secret(name)
  local stem = name:match("^.*%a") or ""
  if matches_any(stem, ENDINGS) then
    return true
  end
  return tables.find(QUALIFIERS, function(word)
    return stem:sub(-#word) == word and ends_in_secret(stem:sub(1, -#word - 1))
  end) ~= nil
end

---Whether a value is hidden or encrypted where it stands under this name. A wrong guess spoils
---nothing else, so any mention of a secret is enough, as in `password_file`.
M.mentions_secret = cached(function(name)
  return name ~= "token-file" and matches_any(name, MENTIONS) -- That of pcp is only a path.
end)

local names_secret = cached(ends_in_secret)

---Whether the value is masked wherever it turns up. A wrong guess spoils other output, so the
---name's last words must say so: `secret_key_base` and `token1` do, and `token_ttl` does not.
---@param value any
---@param name any
---@return boolean
function M.is_secret(value, name)
  if not names_secret(name) then
    return false
  end
  local is_count = name:lower():find("tokens$") and tonumber(value) -- Such as max_tokens.
  return not is_count
end

---@param value any
local function remember_unless_switch(value)
  if type(value) ~= "string" or not SWITCH_VALUES[value:lower()] then
    known_secrets.add_scalar(value)
  end
end

---From now on, masks wherever they turn up the values that have a name such as "password".
---@param values table? Parameters, variables or the like.
function M.remember(values)
  walk.any(values, function(value, name)
    if M.is_secret(value, name) then
      walk.any(value, remember_unless_switch)
    end
  end)
end

return M

---Tells secrets by their names. Vars, parameters and the like are free-form, so nothing else can.
local known_secrets = require("moonherd.secrets.known")
local tables = require("moonherd.base.tables")
local walk = require("moonherd.secrets.walk")

local M = {}

local MENTIONS = { "passw", "passphrase", "%f[%a]pass$", "secret", "token", "key.data", "api.?key" }
---A name that ends in one of these only tells of a secret, as `password_file` does.
-- stylua: ignore
local ABOUT_SECRETS = tables.set({
  "age", "algorithm", "auth", "authentication", "backend", "count", "days", "dir", "directory",
  "encryption", "endpoint", "engine", "expiry", "file", "format", "header", "length", "lifetime",
  "limit", "max", "method", "min", "mode", "mount", "name", "namespace", "path", "policy", "port",
  "prompt", "provider", "region", "seconds", "size", "timeout", "tries", "ttl", "type", "url",
  "user", "version",
})
---What a switch such as USE_TOKEN holds.
-- stylua: ignore
local SWITCH_VALUES = tables.set({
  "true", "false", "yes", "no", "on", "off", "enabled", "disabled", "none", "null",
})

---Large data has the same few names over and over. The collector empties the cache now and then.
---@param test fun(name: string): boolean
---@return fun(name: any): boolean
local function cached(test)
  local cache = setmetatable({}, { __mode = "v" })
  return function(name)
    if type(name) ~= "string" then
      return false
    end
    local answers = cache.answers or {}
    if answers[name] == nil then
      answers[name] = test(name)
      cache.answers = answers
    end
    return answers[name]
  end
end

---Whether a value is hidden or encrypted where it stands under this name. A wrong guess spoils
---nothing else, so any mention of a secret is enough, as in `password_file`.
M.mentions_secret = cached(function(name)
  local lower = name:lower()
  local mention = tables.find(MENTIONS, function(pattern)
    return lower:find(pattern)
  end)
  return mention ~= nil and lower ~= "token-file" -- That of pcp is only a path.
end)

local names_secret = cached(function(name)
  local last_word = name:match("%u?%l+$") or name:match("%u*$")
  return M.mentions_secret(name) and not ABOUT_SECRETS[last_word:lower()]
end)

---Whether the value is masked wherever it turns up. A wrong guess spoils other output, so a name
---that only tells of a secret is not enough.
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

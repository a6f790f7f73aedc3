---What was typed, without entries that may hold secrets. It is saved when the session ends,
---since a later entry can show that an earlier one held a secret.
local Scope = require("moonherd.repl.eval.scope")
local environment = require("moonherd.base.environment")
local files = require("moonherd.base.files")
local json = require("moonherd.core.json")
local sensitive = require("moonherd.secrets.sensitive")
local tables = require("moonherd.base.tables")

---@class moonherd.ReplHistory
---@field private entries string[] This session's, until they are saved.
---@field private secrets table<string, true>
local History = {}
History.__index = History

local KEPT = 1000

-- stylua: ignore
local SECRET_PATTERNS = {
  "sensitive", "secret", "password", "passphrase", "chpasswd", "sshpass", "passwd%s*=", "token",
  "credential", "api.?key", "access.?key", "private.?key", "authorization", "bearer ", "env_vars",
  "%f[%a]pass%f[%A]", "%f[%a]pwd?%s*=", ":[^%s/@:]+@", "|%s*sudo %-s",
  "mysql.* %-p%S", "curl.* %-u ?%S+:",
}
---These get a secret without spelling it.
local SAFE_PATTERNS = { "herd%.prompt%s*%b()", "herd%.secret%s*%b()", "sensitive%s*=%s*true" }

---@param entry string
---@return boolean
local function mentions_secret(entry)
  return tables.find(SECRET_PATTERNS, function(pattern)
    return entry:find(pattern)
  end) ~= nil
end

---@return moonherd.ReplHistory
function History.new()
  return setmetatable({ entries = {}, secrets = {} }, History)
end

---@return string[] entries Of earlier sessions. The file has one JSON string on each line.
function History.saved()
  local entries = {}
  local file <close> = io.open(environment.state_path("history"))
  for line in (file and file:read("a") or ""):gmatch("[^\n]+") do
    local entry = json.decode((files.to_text(line)))
    entries[#entries + 1] = type(entry) == "string" and entry or nil
  end
  return entries
end

---@param entry string
---@return boolean
function History:is_secret(entry)
  for secret in pairs(self.secrets) do
    if entry:find(secret, 1, true) then
      return true
    end
  end
  local rest = entry:lower()
  for _, pattern in ipairs(SAFE_PATTERNS) do
    rest = rest:gsub(pattern, "")
  end
  local has_literal = rest:find("^%s*[!:]") or rest:find("[\"']") or rest:find("%[=*%[")
  return (has_literal or rest:find("[=(]%s*%d")) ~= nil and mentions_secret(rest)
end

---Notes the secrets among the variables that an entry used, such as `x` in `herd.sensitive(x)`.
---@param entry string
---@param scope moonherd.ReplScope
function History:learn(entry, scope)
  local wrapped = " "
  for arguments in entry:gmatch("sensitive%s*(%b())") do
    wrapped = wrapped .. arguments
  end
  for name, value in entry:gmatch("([%w_]+)%s*=%s*([%a_][%w_]*)") do
    wrapped = wrapped .. (mentions_secret(name:lower()) and " " .. value or "")
  end
  local is_wrapped = tables.set(Scope.words(wrapped))
  for _, name in ipairs(Scope.words(entry)) do
    local value = scope:get(name)
    local plain = (sensitive.is(value) or is_wrapped[name]) and sensitive.unwrap(value)
    if type(plain) == "string" and plain ~= "" then
      self.secrets[plain] = true
    end
  end
end

---@param entry string
---@return boolean kept Not if it starts with a space, as in a shell.
function History:add(entry)
  local kept = not entry:find("^ ") and not self:is_secret(entry)
  if kept and entry ~= self.entries[#self.entries] then
    table.insert(self.entries, entry)
  end
  return kept
end

---Adds this session's entries to what the file holds by now.
function History:save()
  if not self.entries[1] then
    return
  end
  local all = tables.filter(tables.extend(History.saved(), self.entries), function(entry)
    return not self:is_secret(entry)
  end)
  local lines = tables.map(table.move(all, math.max(#all - KEPT, 0) + 1, #all, 1, {}), function(it)
    return json.encode(it) .. "\n"
  end)
  files.write_private(environment.state_path("history"), table.concat(lines))
  self.entries = {}
end

return History

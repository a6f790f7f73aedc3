---Proving who we are: with keys, and then with the password.
local encoding = require("moonherd.transport.ssh.encoding")
local failure = require("moonherd.transport.ssh.failure")
local fiber = require("moonherd.fiber")
local files = require("moonherd.base.files")
local identities = require("moonherd.transport.ssh.identities")
local patterns = require("moonherd.transport.ssh.patterns")
local sensitive = require("moonherd.base.sensitive")
local tables = require("moonherd.base.tables")

local M = {}

local DOING = "logging in"
local SHOWN_MAX = 5
local KEYWORDS = {
  publickey = "pubkeyauthentication",
  password = "passwordauthentication",
  ["keyboard-interactive"] = "kbdinteractiveauthentication",
}

---@class moonherd.SshLogin
---@field attempt moonherd.SshAttempt
---@field route moonherd.SshRoute
---@field user string
---@field refused string[] What the host has turned down.
---@field keys moonherd.PrivateKey[] The key files that were considered.
---@field offered string? The methods that the host last named.
---@field has_asked boolean? Whether the host has answered anything yet.
---@field password_sent boolean?
local Login = {}
Login.__index = Login

---@param method string
---@return boolean
function Login:may_use(method)
  local options = self.route.options
  local preferred = options.preferredauthentications
  return options[KEYWORDS[method]] ~= false
    and (not preferred or patterns.any(patterns.split(preferred), method))
end

---@param method string
---@return boolean
function Login:is_offered(method)
  return tables.set(patterns.split(self.offered or ""))[method] and self:may_use(method)
end

---@async
---@param step fun(session: moonherd.SshSession): any
---@return any
function Login:run(step)
  self.has_asked = true
  return self.attempt:run(DOING, step)
end

---libssh2 learns which RSA signatures the host takes from a message that may be on its way still.
---@async
---@param blob string
function Login:await_algorithms(blob)
  if not self.has_asked and encoding.key_type(blob):find("^ssh%-rsa") then
    self:run(function(session)
      return session:handshake(true)
    end)
  end
end

---@async
---@param identity moonherd.Identity
---@param data string
---@return string? signature
function Login:sign(identity, data)
  -- It follows the session's id, the user, the service and the method.
  local algorithm = select(5, string.unpack(">s4xs4s4s4xs4", data))
  algorithm = algorithm:gsub("%-cert%-v01@openssh%.com$", "")
  if identity.agent then
    return identity.agent:sign(identity.agent_blob, data, algorithm)
  end
  local key = identity.key --[[@as moonherd.PrivateKey]]
  return key:unlock(self.route.runtime.events) and key:sign(data, algorithm) or nil
end

---@async
---@param identity moonherd.Identity
---@return boolean ended Whether it was accepted, or the session has failed.
function Login:try_key(identity)
  self:await_algorithms(identity.blob)
  local signature
  local function step(session)
    return session:public_key(self.user, identity.blob, identity.likely, signature)
  end
  local verdict, label = self:run(step), identity.label
  if type(verdict) == "string" then
    signature = self:sign(identity, verdict) or false
    label = signature and label or label .. " (accepted, but it could not sign)"
    verdict = self:run(step)
  end
  if not verdict then
    table.insert(self.refused, label)
  end
  return verdict ~= false
end

---@async
---@return boolean accepted
function Login:try_keys()
  if self.route.without_keys or not self:may_use("publickey") then
    return false
  end
  ---@async
  local function try(identity)
    return self:try_key(identity)
  end
  return identities.offer(self.route, try, self.keys) and not self.attempt.session:failure()
end

---@async
---@return boolean accepted Whether the host let us in for the asking.
function Login:ask_methods()
  local answer = self:run(function(session)
    return session:methods(self.user)
  end)
  self.offered = type(answer) == "string" and answer:gsub("[^%w,@.-]", "?") or self.offered
  return answer == true
end

---Only a jump host is worth a question: one login serves the run, and no target can go on without.
---@async
---@return string? answer
function Login:ask_password()
  local route = self.route
  local is_password = self:is_offered("password")
  local is_wanted = is_password or self:is_offered("keyboard-interactive")
  if route.hops == 0 or route.options.batchmode or not is_wanted or self:hope() then
    return nil
  end
  local what = is_password and "Password" or "Password or code"
  local question = ("%s for the jump host %s@%s"):format(what, self.user, route.options.alias)
  local ask = require("moonherd.fiber.terminal").ask
  local asked, answer = fiber.try(ask, route.runtime.events, question, { sensitive = true })
  return asked and answer ~= "" and answer or nil
end

---It is sent once, by one method: a wrong one that is tried twice locks accounts sooner.
---@async
---@param password string
---@return boolean accepted
function Login:try_password(password)
  local method = self:is_offered("password") and "password"
    or self:is_offered("keyboard-interactive") and "interactive"
  if not method or self.attempt.session:failure() then
    return false
  end
  local had_keys = self:is_offered("publickey")
  local accepted = self:run(function(session)
    return session[method](session, self.user, password)
  end)
  self.password_sent = true
  if accepted or had_keys then
    return accepted == true
  end
  -- A host may want the password first, and a key as well.
  return self:ask_methods() or (self:is_offered("publickey") and self:try_keys())
end

---@return string? reason Why OpenSSH might get in where we did not.
function Login:hope()
  local options = self.route.options
  for _, key in ipairs(self.keys) do
    if key.foreign then
      return "only OpenSSH can use " .. key.label
    end
  end
  if options.gssapiauthentication and (self.offered or ""):find("gssapi") then
    return "the host takes GSSAPI"
  elseif options.controlpath and files.kind(self.route:path(options.controlpath)) then
    return "ssh has a master connection to it"
  end
end

---@return string
function Login:explain()
  local tried, lost = self.refused, self.attempt.session:failure()
  local shown = table.move(tried, 1, math.min(#tried, SHOWN_MAX), 1, {})
  shown[#shown + 1] = #tried > SHOWN_MAX and #tried - SHOWN_MAX .. " more keys" or nil
  shown[#shown + 1] = self.password_sent and "the password" or nil
  local parts = { ("Authentication failed for user %s"):format(self.user) }
  parts[#parts + 1] = shown[1] and "Tried " .. table.concat(shown, ", ")
  for _, key in ipairs(self.keys) do
    parts[#parts + 1] = key.problem and ("Could not use %s: %s"):format(key.label, key.problem)
  end
  parts[#parts + 1] = lost and "Then " .. lost or self.offered and "The host takes " .. self.offered
  local wants_password = self:is_offered("password") or self:is_offered("keyboard-interactive")
  parts[#parts + 1] = "Check the user, and set private-key"
    .. (wants_password and " or password" or "")
    .. " in the inventory, or add the right key to your agent"
  return table.concat(parts, ". ")
end

---Raises unless the host lets us in.
---@async
---@param attempt moonherd.SshAttempt
function M.perform(attempt)
  local route = attempt.route
  local login =
    { attempt = attempt, route = route, user = route.options.user, refused = {}, keys = {} }
  setmetatable(login, Login)
  if login:try_keys() or login:ask_methods() then
    return
  end
  local password = sensitive.unwrap(route.settings.password) or login:ask_password()
  if password and login:try_password(password) then
    return
  end

  local lost, hope = attempt.session:failure(), login:hope()
  if lost and lost:find("no RSA keys") and not route.without_rsa then
    route.without_rsa = true
    failure.raise("AGAIN", "%s", lost)
  elseif
    lost
    and password
    and login.refused[1]
    and not (login.password_sent or route.without_keys)
  then
    route.without_keys = true
    failure.raise("AGAIN", "%s", lost)
  elseif lost and not lost:lower():find("authentication") and not lost:find("password") then
    failure.raise("CONNECT_ERROR", "%s during the login as %s", lost, login.user)
  elseif hope and not login.password_sent then
    failure.raise("NATIVE", "%s", hope)
  end
  failure.raise("AUTH_ERROR", "%s", login:explain())
end

return M

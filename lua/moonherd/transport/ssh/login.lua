---Proving who we are: with keys, and then with the password.
local encoding = require("moonherd.transport.ssh.encoding")
local failure = require("moonherd.transport.ssh.failure")
local identities = require("moonherd.transport.ssh.identities")
local patterns = require("moonherd.transport.ssh.patterns")
local sensitive = require("moonherd.base.sensitive")
local tables = require("moonherd.base.tables")

local M = {}

local DOING = "logging in"
local SHOWN_MAX, TYPED_TRIES = 5, 3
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
---@field password_sent ("password"|"interactive")? By which method.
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

---@return boolean
function Login:takes_password()
  return self:is_offered("password") or self:is_offered("keyboard-interactive")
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
---@return string|false|nil signature
function Login:sign(identity, data)
  -- It follows the session's id, the user, the service and the method.
  local algorithm = select(5, string.unpack(">s4xs4s4s4xs4", data))
  algorithm = algorithm:gsub(encoding.CERTIFICATE, "")
  if identity.agent then
    return identity.agent:sign(identity.agent_blob, data, algorithm)
  end
  local key = identity.key --[[@as moonherd.PrivateKey]]
  return key:unlock(self.route.runtime.events)
    and self:run(function(session)
      return key:sign(session, algorithm)
    end)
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
    if not (signature or self.attempt.session:failure()) then
      label = label .. " (accepted, but it could not sign)"
    end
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
  self.password_sent = method
  -- A host may want the password first, and something else as well.
  return accepted
    or self:ask_methods()
    or (not had_keys and self:is_offered("publickey") and self:try_keys())
end

---@async
---@param dialogue moonherd.SshDialogue
---@return boolean accepted
function Login:try_typed(dialogue)
  local route = self.route
  local question = ("%s for %s%s@%s"):format(
    self:is_offered("password") and "Password" or "Password or code",
    route.hops > 0 and "the jump host " or "",
    self.user,
    route:address()
  )
  for _ = 1, TYPED_TRIES do
    local password = self:takes_password()
      and not self.attempt.session:failure()
      and dialogue:ask(question, self:is_offered("password"))
    if not password then
      break
    elseif self:try_password(password) then
      dialogue:succeed()
      return true
    end
  end
  return false
end

---Only OpenSSH can wait for a person in mid-conversation, so it gets the hosts that hold one.
---@return boolean
function Login:needs_conversation()
  local lost = self.attempt.session:failure()
  if type(self.route.settings["private-key"]) == "table" then
    return false -- It cannot take key-data.
  elseif lost then
    return lost:find("more than a password") ~= nil
  end
  return self.route.hops == 0
    and self:is_offered("keyboard-interactive")
    and not (self.password_sent and self:is_offered("password"))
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
  elseif self.route:has_control_socket() then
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
  parts[#parts + 1] = self.route.without_rsa and "The host takes no RSA keys" or nil
  parts[#parts + 1] = lost and "Then " .. lost or self.offered and "The host takes " .. self.offered
  parts[#parts + 1] = "Check the user, and set private-key"
    .. (self:takes_password() and " or password" or "")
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
  local password = sensitive.unwrap(route.settings.password)
  if password and login:try_password(password) then
    return
  end
  local hope = not login.password_sent and login:hope()
  local dialogue <close> = require("moonherd.transport.ssh.dialogue").open(route)
  local may_type = not (hope or password or login:needs_conversation())
  if dialogue and may_type and login:try_typed(dialogue) then
    return
  end

  local lost = attempt.session:failure()
  local has_more = password or dialogue or route.options.gssapiauthentication
  if lost and lost:find("no RSA keys") and not route.without_rsa then
    route.without_rsa = true
    failure.raise("AGAIN", "%s", lost)
  elseif
    lost
    and has_more
    and login.refused[1]
    and not (login.password_sent or route.without_keys)
  then
    route.without_keys = login:explain()
    failure.raise("AGAIN", "%s", lost)
  elseif dialogue and not dialogue.person.declined and login:needs_conversation() then
    route.password_refused = login.password_sent == "interactive" and not lost
    failure.raise("NATIVE", "the host asks questions")
  elseif lost and not lost:lower():find("authentication") and not lost:find("password") then
    failure.raise("CONNECT_ERROR", "%s during the login as %s", lost, login.user)
  elseif hope then
    failure.raise("NATIVE", "%s", hope)
  end
  failure.raise(
    "AUTH_ERROR",
    "%s",
    not login.password_sent and route.without_keys or login:explain()
  )
end

return M

---Secrets from the key-value engine of HashiCorp Vault or OpenBao.
local data = require("moonherd.inventory.data")
local environment = require("moonherd.base.environment")
local fiber = require("moonherd.fiber")
local http = require("moonherd.fiber.http")
local json = require("moonherd.core.json")
local suggest = require("moonherd.base.suggest")
local support = require("moonherd.inventory.plugins.support")

local TEXT = support.TEXT
local CONNECTIONS, REPLY_LIMIT = 8, 32 << 20

---@type moonherd.BuiltInPlugin
local M = {
  options = {
    server_url = TEXT,
    cacert = support.PATH,
    namespace = TEXT,
    timeout = { scalar = "seconds", default = 60 },
    path = TEXT,
    field = TEXT,
    version = { scalar = "text", one_of = { "1", "2" } },
    auth = {
      keys = {
        method = { scalar = "text", one_of = { "token", "userpass" } },
        token = TEXT,
        user = TEXT,
        pass = TEXT,
      },
    },
  },
  secret = true,
}

---@class moonherd.VaultSession
---@field client moonherd.HttpClient
---@field logins table<string, { token: string?, failure: any }>
---@field logging_in moonherd.Limit

---@param runtime moonherd.Runtime
---@return moonherd.VaultSession
local function new_session(runtime)
  local client = http.client(CONNECTIONS)
  runtime:on_close(function()
    client:close()
  end)
  return { client = client, logins = {}, logging_in = fiber.limit(1) }
end

---@param text string
---@return string
local function escape(text)
  return (text:gsub("[^%w/._~-]", function(char)
    return ("%%%02X"):format(char:byte())
  end))
end

---@async
---@param session moonherd.VaultSession
---@param arguments table
---@param path string
---@param token string?
---@param body table?
---@return any answer
local function call(session, arguments, path, token, body)
  local reply, why = http.request(session.client, {
    url = ("%s/v1/%s"):format(arguments.server_url:gsub("/+$", ""), escape(path)),
    headers = {
      ["X-Vault-Token"] = token,
      ["X-Vault-Namespace"] = arguments.namespace or environment.get("VAULT_NAMESPACE"),
      ["Content-Type"] = body and "application/json",
    },
    body = body and json.encode(body),
    cacert = arguments.cacert or environment.get("VAULT_CACERT"),
    timeout = arguments.timeout,
    limit = REPLY_LIMIT,
  })
  if not reply then
    return support.fail("could not ask Vault for %s: %s", path, why)
  elseif reply.status ~= 200 then
    local answer = json.decode(reply.body)
    local said = data.dig(answer, "errors.0") or data.dig(answer, "warnings.0")
    said = said and ": " .. require("moonherd.base.text").trim(tostring(said):gsub("%s+", " "))
      or ""
    support.fail("Vault answered %d for %s%s", reply.status, path, said)
  end
  return support.decode(reply.body, "Vault's answer")
end

---A password is tried once per run, since more attempts would lock the account.
---@async
---@param session moonherd.VaultSession
---@param arguments table
---@return string token
local function log_in(session, arguments)
  local user, password = support.need(arguments.auth, "user"), support.need(arguments.auth, "pass")
  local key = json.encode({ arguments.server_url, arguments.namespace or "", user, password })
  local _ <close> = session.logging_in:acquire()
  if not session.logins[key] then
    local ok, answer = fiber.try(
      call,
      session,
      arguments,
      "auth/userpass/login/" .. user,
      nil,
      { password = password }
    )
    session.logins[key] = ok and { token = data.dig(answer, "auth.client_token") }
      or { failure = answer }
  end
  local login = session.logins[key]
  return login.token
    or login.failure and error(login.failure)
    or support.fail("Vault gave no token")
end

---@async
function M.resolve_reference(runtime, arguments)
  local session, auth = runtime:part(new_session), arguments.auth or {}
  local path = support.need(arguments, "path"):gsub("^/+", "")
  arguments.server_url = arguments.server_url
    or environment.get("VAULT_ADDR")
    or support.fail("it needs 'server_url' or $VAULT_ADDR")
  if not arguments.server_url:find("^https?://") then
    support.fail("the server's URL must start with https:// or http://")
  end
  local token = auth.method == "userpass" and log_in(session, arguments)
    or auth.token
    or environment.get("VAULT_TOKEN")
  token = token and require("moonherd.base.text").trim(token)

  local versioned = arguments.version == "2"
  local answer = call(session, arguments, versioned and path:gsub("/", "/data/", 1) or path, token)
  local secret = data.dig(answer, versioned and "data.data" or "data")
  if not data.is_map(secret) then
    support.fail("Vault has no secret at %s", path)
  elseif arguments.field and secret[arguments.field] == nil then
    local hint = suggest.hint(arguments.field, secret)
    support.fail("the secret %s has no field '%s'.%s", path, arguments.field, hint)
  end
  if arguments.field then
    return secret[arguments.field]
  end
  return secret
end

return M

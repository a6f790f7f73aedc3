---Secrets from the key-value engine of HashiCorp Vault or OpenBao.
local data = require("moonherd.project.data")
local environment = require("moonherd.base.environment")
local fiber = require("moonherd.fiber")
local files = require("moonherd.base.files")
local http = require("moonherd.io.http")
local json = require("moonherd.core.json")
local known_secrets = require("moonherd.secrets.known")
local suggest = require("moonherd.base.suggest")
local support = require("moonherd.inventory.plugins.support")
local trim = require("moonherd.base.text").trim

local TEXT = support.TEXT
local CONNECTIONS = 8
local REPLY_LIMIT = 32 << 20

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
---@return moonherd.HttpReply
local function request(session, arguments, path, token, body)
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
  return reply or support.fail("could not ask Vault for %s: %s", path, why)
end

---@async
---@param session moonherd.VaultSession
---@param arguments table
---@param path string
---@param token string?
---@param body table?
---@return any answer
local function call(session, arguments, path, token, body)
  local reply = request(session, arguments, path, token, body)
  if reply.status ~= 200 then
    local answer = json.decode(reply.body)
    local said = data.dig(answer, "errors.0") or data.dig(answer, "warnings.0")
    said = said and ": " .. trim(tostring(said):gsub("%s+", " ")) or ""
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
  local user = support.need(arguments.auth, "user")
  local password = support.need(arguments.auth, "pass")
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
  if login.failure then
    error(login.failure)
  end
  return login.token or support.fail("Vault gave no token")
end

---@return string? token The one that `vault login` keeps.
local function saved_token()
  local path = files.expand("~/.vault-token")
  return files.kind(path) and files.read_text(path)
end

---@async
---@param session moonherd.VaultSession
---@param arguments table
---@return string? token
local function token_for(session, arguments)
  local auth = arguments.auth or {}
  local token = auth.method == "userpass" and log_in(session, arguments)
    or auth.token
    or environment.get("VAULT_TOKEN")
    or saved_token()
  known_secrets.add(token or "")
  known_secrets.add(auth.pass or "")
  return token and trim(token)
end

---A mount may have slashes in its name, so only Vault can tell where it ends.
---@async
---@param session moonherd.VaultSession
---@param arguments table
---@param path string
---@param token string?
---@return string? path Where version 2 of the engine has the secret; nil for version 1.
local function versioned_path(session, arguments, path, token)
  if arguments.version == "1" then
    return nil
  end
  local reply = request(session, arguments, "sys/internal/ui/mounts/" .. path, token)
  local mount = reply.status == 200 and data.dig(json.decode(reply.body), "data")
  local name = tostring(data.dig(mount, "path"))
  local _, ending = ("/" .. path):find("/" .. name, 1, true) -- A namespace may come first.
  if not mount or not ending then -- Reading the secret will say what is wrong, if anything is.
    return arguments.version == "2" and (path:gsub("/", "/data/", 1)) or nil
  end
  local key = path:sub(ending)
  local is_api_path = key:find("^data/") or key:find("^metadata/")
  if arguments.version or data.dig(mount, "options.version") == "2" and not is_api_path then
    return path:sub(1, ending - 1) .. "data/" .. key
  end
  return nil
end

---@async
function M.resolve_reference(runtime, arguments)
  local session = runtime:part(new_session)
  local path = support.need(arguments, "path"):gsub("^/+", "")
  arguments.server_url = arguments.server_url
    or environment.get("VAULT_ADDR")
    or support.fail("it needs 'server_url' or $VAULT_ADDR")
  if not arguments.server_url:find("^https?://") then
    support.fail("the server's URL must start with https:// or http://")
  end
  local token = token_for(session, arguments)
  local versioned = versioned_path(session, arguments, path, token)
  local answer = call(session, arguments, versioned or path, token)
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

---The keys and certificates to offer a host, in order. Nothing is read before its turn.
local Agent = require("moonherd.transport.ssh.auth.agent")
local PrivateKey = require("moonherd.transport.ssh.auth.private_key")
local algorithms = require("moonherd.transport.ssh.algorithms")
local encoding = require("moonherd.transport.ssh.encoding")
local files = require("moonherd.base.files")
local sensitive = require("moonherd.secrets.sensitive")
local tables = require("moonherd.base.tables")

local M = {}

local FILE_MAX = 1 << 20
---In the order of ssh, so that we fail no more tries than it does.
local DEFAULT_NAMES = { "id_rsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519", "id_ed25519_sk" }

---@class moonherd.Identity
---@field blob string What is shown to the host: a public key or a certificate.
---@field label string
---@field key moonherd.PrivateKey? It is signed with this, or by the agent.
---@field agent moonherd.Agent?
---@field agent_blob string? The agent's name for the key.
---@field likely boolean? It is worth a signature without asking the host first.

---@class moonherd.KeyFile
---@field key moonherd.PrivateKey
---@field certificate string? The one beside it.

---@return table<string, any>
local function loaded()
  return {}
end

---@param path string
---@return string? text
---@return string? problem Why not, if there is such a file.
local function read(path)
  if not files.kind(path) then
    return nil
  end
  local ok, outcome = pcall(files.read, path, FILE_MAX)
  if not ok then
    return nil, tostring(outcome)
  end
  return files.to_text(outcome)
end

---@param runtime moonherd.Runtime
---@param path string
---@return moonherd.KeyFile?
local function load_file(runtime, path)
  local cache = runtime:part(loaded)
  if cache[path] == nil then
    local text, problem = read(path)
    local public = read(path .. ".pub")
    cache[path] = false
    if text or problem or public then
      local key = PrivateKey.parse(text or public or "", path)
      key.problem = problem or key.problem
      key.blob = key.blob or encoding.parse_public(public or "")
      cache[path] =
        { key = key, certificate = encoding.parse_public(read(path .. "-cert.pub") or "") }
    end
  end
  return cache[path] or nil
end

---@param route moonherd.SshRoute
---@return moonherd.KeyFile?
local function inventory_key(route)
  local given = route.settings["private-key"]
  if type(given) == "string" then
    return load_file(route.runtime, files.expand(given))
      or { key = { label = given, problem = "there is no such file" } }
  end
  local text = given and sensitive.unwrap(given["key-data"])
  local cache = route.runtime:part(loaded)
  if text and not cache[text] then
    cache[text] = { key = PrivateKey.parse(files.to_text(text), "the inventory's key-data") }
  end
  return text and cache[text]
end

---@param route moonherd.SshRoute
---@return moonherd.KeyFile[] named In ssh_config.
local function named_files(route)
  local named = {}
  for _, path in ipairs(route.options.identityfile or {}) do
    named[#named + 1] = path ~= "none" and load_file(route.runtime, route:path(path)) or nil
  end
  return named
end

---@param route moonherd.SshRoute
---@return string[] paths Where keys are looked for, unless ssh_config names some.
function M.default_paths(route)
  return tables.map(route.options.identityfile and {} or DEFAULT_NAMES, function(name)
    return files.expand("~/.ssh/" .. name)
  end)
end

---@param route moonherd.SshRoute
---@return moonherd.KeyFile[]
local function default_files(route)
  local found = {}
  for _, path in ipairs(M.default_paths(route)) do
    found[#found + 1] = load_file(route.runtime, path)
  end
  return found
end

---@class moonherd.Offers
---@field route moonherd.SshRoute
---@field session moonherd.SshSession
---@field try async fun(identity: moonherd.Identity): boolean
---@field certificates string[] From CertificateFile.
---@field seen table<string, true>
---@field keys moonherd.PrivateKey[] All that were considered.
local Offers = {}
Offers.__index = Offers

---Offers a key's certificates, and then the key.
---@async
---@param identity moonherd.Identity
---@param beside string? The certificate beside its file.
---@return boolean accepted
function Offers:offer(identity, beside)
  local blobs = tables.filter(tables.extend({ beside }, self.certificates), function(certificate)
    return encoding.plain_key(certificate) == identity.blob
  end)
  for _, blob in ipairs(tables.extend(blobs, { identity.blob })) do
    local is_useless = self.route.without_rsa and encoding.key_type(blob):find("^ssh%-rsa")
      or algorithms.too_short(self.route, blob)
    if not (self.seen[blob] or is_useless) then
      self.seen[blob] = true
      if self.try(tables.merge(identity, { blob = blob, agent_blob = identity.blob })) then
        return true
      end
    end
  end
  return false
end

---Offers what the agent holds: all of it, or only `file`'s key and its certificates.
---@async
---@param file moonherd.KeyFile?
---@return boolean accepted
function Offers:from_agent(file)
  local path = self.route:agent_socket("identityagent")
  local agent = path and Agent.at(self.route.runtime, path)
  local keys = agent and agent:keys(self.session) or {}
  for _, held in ipairs(keys) do
    if not file or encoding.plain_key(held.blob) == file.key.blob then
      local label = ("the agent's key '%s'"):format(held.comment)
      local needs_touch = encoding.key_type(held.blob):find("^sk%-")
      local likely = (file or #keys == 1) and not needs_touch
      local identity = { blob = held.blob, label = label, agent = agent, likely = likely }
      if self:offer(identity, file and file.certificate) then
        return true
      end
    end
  end
  return false
end

---Offers those of the files' keys that the agent holds, as it is where keys in use are kept.
---@async
---@param list moonherd.KeyFile[]
---@return boolean accepted
function Offers:held_by_agent(list)
  for _, file in ipairs(list) do
    if file.key.blob and self:from_agent(file) then
      return true
    end
  end
  return false
end

---@async
---@param list moonherd.KeyFile[]
---@return boolean accepted
function Offers:from_files(list)
  for _, file in ipairs(list) do
    local key = file.key
    table.insert(self.keys, key)
    if not key.secret and key.blob and self:from_agent(file) then
      return true
    elseif key.open and not key.blob then
      key:unlock(self.route.runtime.events)
    end
    local identity = { blob = key.blob, label = key.label, key = key, likely = key.secret ~= nil }
    if not key.problem and self:offer(identity, file.certificate) then
      return true
    end
  end
  return false
end

---Calls `try` with one identity after another, until it gives true. The keys that were named come
---first, so that an agent with many cannot use up the host's MaxAuthTries.
---@async
---@param attempt moonherd.SshAttempt
---@param try async fun(identity: moonherd.Identity): boolean
---@param keys moonherd.PrivateKey[] Gets the key files that were considered.
---@return boolean accepted
function M.offer(attempt, try, keys)
  local route = attempt.route
  local cache = route.runtime:part(loaded)
  local certificates = {}
  for i, configured in ipairs(route.options.certificatefile or {}) do
    local path = route:path(configured)
    cache["certificate " .. path] = cache["certificate " .. path]
      or encoding.parse_public(read(path) or "")
      or ""
    certificates[i] = cache["certificate " .. path]
  end
  local offers = setmetatable({
    route = route,
    session = attempt.session,
    try = try,
    certificates = certificates,
    seen = {},
    keys = keys,
  }, Offers)
  local given = { inventory_key(route) } -- It is the target's, so a jump host gets it after its own.
  if route.hops == 0 and offers:from_files(given) then
    return true
  end
  local named = named_files(route)
  local default = default_files(route)
  return offers:held_by_agent(named)
    or offers:from_files(named)
    or route.hops > 0 and offers:from_files(given)
    or offers:held_by_agent(default)
    or (not route.options.identitiesonly and offers:from_agent())
    or offers:from_files(default)
end

return M

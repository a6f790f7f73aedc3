---What we offer in the handshake: the fastest first, and nothing weak unless it is asked for.
local encoding = require("moonherd.transport.ssh.encoding")
local failure = require("moonherd.transport.ssh.failure")
local patterns = require("moonherd.transport.ssh.config.patterns")
local tables = require("moonherd.base.tables")

local M = {}

local KINDS = {
  kex = {
    setting = "kex-algorithms",
    keyword = "kexalgorithms",
    "curve25519-sha256",
    "curve25519-sha256@libssh.org",
    "ecdh-sha2-nistp256",
    "ecdh-sha2-nistp384",
    "ecdh-sha2-nistp521",
    "diffie-hellman-group-exchange-sha256",
    "diffie-hellman-group16-sha512",
    "diffie-hellman-group18-sha512",
    "diffie-hellman-group14-sha256",
  },
  host_key = {
    setting = "host-key-algorithms",
    keyword = "hostkeyalgorithms",
    "ssh-ed25519",
    "ecdsa-sha2-nistp256",
    "ecdsa-sha2-nistp384",
    "ecdsa-sha2-nistp521",
    "rsa-sha2-512",
    "rsa-sha2-256",
  },
  cipher = {
    setting = "encryption-algorithms",
    keyword = "ciphers",
    "aes128-gcm@openssh.com",
    "aes256-gcm@openssh.com",
    "aes128-ctr",
    "aes192-ctr",
    "aes256-ctr",
    "chacha20-poly1305@openssh.com",
  },
  mac = {
    setting = "mac-algorithms",
    keyword = "macs",
    "hmac-sha2-256-etm@openssh.com",
    "hmac-sha2-512-etm@openssh.com",
    "hmac-sha2-256",
    "hmac-sha2-512",
  },
}

M.KINDS = KINDS

---What the built-in client signs a login with.
local SIGNATURES = {}
for _, name in ipairs(KINDS.host_key) do
  tables.extend(SIGNATURES, { name, name .. "-cert-v01@openssh.com" })
end

---@param defaults string[]
---@param text string As in ssh_config: a list, or after `+`, `-` or `^` a change to the defaults.
---@return string[]
local function from_ssh_config(defaults, text)
  local sign, rest = text:match("^([-+^]?)(.*)$")
  local listed = patterns.split(rest)
  local function matching(list, wanted)
    return tables.filter(defaults, function(name)
      return patterns.any(list, name) == wanted
    end)
  end
  if sign == "-" then
    return matching(listed, false)
  end
  local names = sign == "+" and tables.extend({}, defaults) or {}
  for _, name in ipairs(listed) do
    tables.extend(names, patterns.is_literal(name) and { name } or matching({ name }, true))
  end
  return sign == "^" and tables.extend(names, defaults) or names
end

---@param route moonherd.SshRoute
---@param kind table
---@return string[]
local function chosen(route, kind)
  local given = route.settings[kind.setting]
  local configured = route.options[kind.keyword]
  if not given then
    return configured and from_ssh_config(kind, configured) or kind
  end
  local names = {}
  for _, name in ipairs(given) do
    tables.extend(names, name == "defaults" and kind or { name })
  end
  return names
end

---@param names string[]
---@param known table<string, true>
---@return string[] names With those first whose keys we could recognise, and no certificates.
local function known_first(names, known)
  local first = {}
  local rest = {}
  for _, name in ipairs(names) do
    if not name:find("-cert-", 1, true) then
      table.insert(known[name:find("^rsa%-sha2") and "ssh-rsa" or name] and first or rest, name)
    end
  end
  return tables.extend(first, rest)
end

---@param route moonherd.SshRoute
---@param session moonherd.SshSession
---@param known_types table<string, true> Of the host's keys in known_hosts.
function M.offer(route, session, known_types)
  for name, kind in pairs(KINDS) do
    local names = chosen(route, kind)
    local offered = name == "host_key" and known_first(names, known_types) or names
    if not session:prefer(name, table.concat(offered, ",")) and not session:failure() then
      local issue = route.settings[kind.setting] and "CONNECT_ERROR" or "NEEDS_OPENSSH"
      failure.raise(
        issue,
        "none of the %s is supported: %s",
        kind.setting,
        table.concat(names, ",")
      )
    end
  end
end

---libssh2 picks a key's signature algorithm itself, so it cannot keep to a narrower list.
---@param route moonherd.SshRoute
---@return boolean allowed Whether ssh_config allows all that the built-in client signs with.
function M.may_sign_freely(route)
  local configured = route.options.pubkeyacceptedalgorithms
  if not configured then
    return true
  end
  local allowed = tables.set(from_ssh_config(SIGNATURES, configured))
  for _, name in ipairs(SIGNATURES) do
    if not allowed[name] then
      return false
    end
  end
  return true
end

---@param route moonherd.SshRoute
---@param blob string A public key or a certificate.
---@return string? why If it is an RSA key with fewer bits than RequiredRSASize.
function M.too_short(route, blob)
  local name, _, modulus = encoding.unpack("s4s4s4", encoding.plain_key(blob))
  if name ~= "ssh-rsa" then
    return nil
  end
  modulus = modulus:gsub("^\0+", "")
  local bits = modulus == "" and 0 or 8 * #modulus - 7 + math.floor(math.log(modulus:byte(), 2))
  local required = route.options.requiredrsasize or 0
  return bits < required and ("has %d bits, and RequiredRSASize is %d"):format(bits, required)
    or nil
end

---Raises for a host that takes none of what we offered.
---@param route moonherd.SshRoute
function M.mismatch(route)
  for _, kind in pairs(KINDS) do
    if route.settings[kind.setting] then
      failure.raise("CONNECT_ERROR", "no algorithm in common; check the target's %s", kind.setting)
    end
  end
  failure.raise("NEEDS_OPENSSH", "the host shares no algorithm with the built-in client")
end

return M

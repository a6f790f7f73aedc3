---A private key in OpenSSH's format or PEM: read once, unlocked once, and used for every host.
local core = require("moonherd.core.ssh")
local encoding = require("moonherd.transport.ssh.encoding")
local fiber = require("moonherd.fiber")
local hash = require("moonherd.core.hash")

local strings = encoding.strings
local unpack = encoding.unpack

local MAGIC = "openssh-key-v1\0"
local ROUNDS_MAX = 10000
local PASSPHRASE_TRIES = 3
local ARMOUR = "BEGIN OPENSSH PRIVATE KEY%-+([%w+/=%s]*)%-%-"
local CURVES = { prime256v1 = "nistp256", secp384r1 = "nistp384", secp521r1 = "nistp521" }
local DIGESTS = {
  ["ssh-rsa"] = "SHA1",
  ["rsa-sha2-256"] = "SHA256",
  ["rsa-sha2-512"] = "SHA512",
  ["ecdsa-sha2-nistp256"] = "SHA256",
  ["ecdsa-sha2-nistp384"] = "SHA384",
  ["ecdsa-sha2-nistp521"] = "SHA512",
}

---@class moonherd.PrivateKey
---@field label string
---@field blob string? Its public half. An encrypted PEM file does not tell it.
---@field secret moonherd.SshKey? Once it can sign.
---@field open (async fun(passphrase: string): moonherd.SshKey?)? While it is locked.
---@field problem string? Why it cannot sign.
---@field needs_openssh boolean? OpenSSH might be able to use it.
---@field private asking moonherd.Limit
local PrivateKey = {}
PrivateKey.__index = PrivateKey

---@param secret moonherd.SshKey
---@return string? blob
local function public_half(secret)
  local kind, first, second = secret:public()
  if kind == "RSA" then
    return strings("ssh-rsa", encoding.mpint(first), encoding.mpint(second))
  elseif kind == "ED25519" then
    return strings("ssh-ed25519", first)
  end
  local curve = CURVES[second]
  return curve and strings("ecdsa-sha2-" .. curve, curve, first)
end

---@param plain string The private section of OpenSSH's format.
---@return moonherd.SshKey?
local function from_section(plain)
  local check, again, name, at = unpack("I4I4s4", plain)
  if not name or check ~= again then
    return nil
  elseif name == "ssh-ed25519" then
    local _, pair = unpack("s4s4", plain, at)
    return pair and core.key_from_parts("ED25519", pair:sub(1, 32))
  elseif name == "ssh-rsa" then
    local parts = { unpack("s4s4s4s4s4s4", plain, at) }
    return parts[1] and core.key_from_parts("RSA", table.unpack(parts, 1, 6))
  end
  local curve, point, secret = unpack("s4s4s4", plain, at)
  return curve and core.key_from_parts("EC", (curve:gsub("^nistp", "P-")), point, secret)
end

---@param bytes string
function PrivateKey:read_openssh(bytes)
  local cipher, _, derivation, _, blob, section = unpack("s4s4s4I4s4s4", bytes, #MAGIC + 1)
  if not cipher or bytes:sub(1, #MAGIC) ~= MAGIC then
    return
  end
  self.blob = blob
  local name = encoding.key_type(blob)
  local bits, mode = cipher:match("^aes(%d+)%-(%l+)")
  local salt, rounds = unpack("s4I4", derivation)
  if not (DIGESTS[name] or name == "ssh-ed25519") or not (bits or cipher == "none") then
    self.needs_openssh = true
    self.problem = "only OpenSSH can use it"
  elseif not bits then
    self.secret = from_section(section)
  elseif salt and rounds <= ROUNDS_MAX then
    ---@async
    function self.open(passphrase)
      local name_in_openssl = ("AES-%s-%s"):format(bits, mode)
      local job <close> = core.decrypt(rounds, name_in_openssl, passphrase, salt, section)
      while job:result() == nil do
        fiber.watch(job)
      end
      local ok, plain = job:result()
      return ok and from_section(plain) or nil
    end
  end
end

---@param text string
function PrivateKey:read_pem(text)
  if text:find("ENCRYPTED", 1, true) then
    function self.open(passphrase)
      return core.key_from_pem(text, passphrase)
    end
  else
    self.secret = core.key_from_pem(text)
  end
end

---@param text string
---@param label string What messages call it.
---@return moonherd.PrivateKey
function PrivateKey.parse(text, label)
  local self = setmetatable({ label = label, asking = fiber.limit(1) }, PrivateKey)
  local armoured = text:match(ARMOUR)
  if armoured then
    self:read_openssh(hash.base64_decode(armoured) or "")
  elseif text:find("PRIVATE KEY-----", 1, true) then
    self:read_pem(text)
  else
    self.blob = encoding.parse_public(text)
    self.problem = self.blob and "it is a public key, and no agent holds its private half"
  end
  self.blob = self.secret and public_half(self.secret) or self.blob
  if not (self.problem or self.open or (self.secret and self.blob)) then
    self.secret = nil
    self.problem = "it is not an RSA, ECDSA or Ed25519 key in OpenSSH or PEM format"
  end
  return self
end

---Asks for the passphrase if it is locked. Whatever comes of that holds for the whole run.
---@async
---@param events moonherd.Events
---@return boolean usable
function PrivateKey:unlock(events)
  local _ <close> = self.open and self.asking:acquire() or nil
  local problem = "the passphrase was wrong"
  for try = 1, self.open and PASSPHRASE_TRIES or 0 do
    local question = (try > 1 and "Wrong passphrase. " or "") .. "Passphrase for " .. self.label
    local terminal = require("moonherd.io.terminal")
    local asked, passphrase = fiber.try(terminal.ask, events, question, { sensitive = true })
    if not asked or passphrase == "" then
      problem = "it is encrypted and no passphrase was given; use a terminal, or ssh-add it"
      break
    end
    self.secret = self.open(passphrase)
    if self.secret then
      self.blob = public_half(self.secret)
      break
    end
  end
  self.open = nil
  self.problem = self.problem or not (self.secret and self.blob) and problem or nil
  return not self.problem
end

---@param der string An ECDSA signature: a sequence of two integers.
---@return string
local function from_der(der)
  local r, at = string.unpack("xs1", der, der:byte(2) > 0x80 and 4 or 3)
  return strings(r, (string.unpack("xs1", der, at)))
end

---A step of the login: it signs what the session has asked for.
---@param session moonherd.SshSession
---@param algorithm string
---@return string|false|nil signature
function PrivateKey:sign(session, algorithm)
  local signature = session:sign(self.secret, DIGESTS[algorithm])
  return signature and algorithm:find("^ecdsa") and from_der(signature) or signature
end

return PrivateKey

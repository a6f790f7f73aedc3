---Encrypts and decrypts with one key.
local crypto = require("moonherd.core.crypto")
local errors = require("moonherd.base.errors")
local hash = require("moonherd.core.hash")
local known_secrets = require("moonherd.secrets.known")
local sensitive = require("moonherd.secrets.sensitive")

---@class moonherd.StoreCipher
---@field salt string? Of a key that is derived from a passphrase.
---@field private key moonherd.Sensitive
local Cipher = {}
Cipher.__index = Cipher

local KEY_BYTES = 32
local SALT_BYTES = 16
local ROUNDS = 600000

local function derive_in_worker(...)
  return require("moonherd.core.crypto").pbkdf2(...)
end

---@async
---@param passphrase string
---@param salt string? By default a new one.
---@return moonherd.StoreCipher
function Cipher.derive(passphrase, salt)
  known_secrets.add(passphrase)
  salt = salt or crypto.random_bytes(SALT_BYTES)
  local key = require("moonherd.fiber.thread").prepare(derive_in_worker, passphrase, salt, ROUNDS)()
  return setmetatable({ key = sensitive.new(key), salt = salt }, Cipher)
end

---@return moonherd.StoreCipher
function Cipher.random()
  return setmetatable({ key = sensitive.new(crypto.random_bytes(KEY_BYTES)) }, Cipher)
end

---@param text string What a key file holds.
---@return moonherd.StoreCipher? cipher nil if that is no key.
function Cipher.from_text(text)
  local key = hash.base64_decode(text) or ""
  return #key == KEY_BYTES and setmetatable({ key = sensitive.new(key) }, Cipher) or nil
end

---@return string text For a key file.
function Cipher:to_text()
  return hash.base64_encode(self.key:unwrap()) .. "\n"
end

---@param plain string
---@return string sealed Base64 text, different each time.
function Cipher:seal(plain)
  return hash.base64_encode(crypto.encrypt(self.key:unwrap(), plain))
end

---@param sealed string
---@return string? plain
function Cipher:try_open(sealed)
  return (crypto.decrypt(self.key:unwrap(), hash.base64_decode(sealed) or ""))
end

---@param sealed string
---@return string plain
function Cipher:open(sealed)
  return self:try_open(sealed)
    or errors.raise("moonherd/store-key", "A secret in the store is damaged")
end

---Gives the text with all that this key sealed in it sealed by another, secrets within secrets too.
---The encryption is authenticated, so nothing else can be taken for a secret.
---@param text string
---@param other moonherd.StoreCipher
---@return string
function Cipher:reseal(text, other)
  return (
    text:gsub("[%w+/]+=*", function(word)
      local plain = #word > KEY_BYTES and self:try_open(word)
      return plain and other:seal(self:reseal(plain, other))
    end)
  )
end

return Cipher

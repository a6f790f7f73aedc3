---Secrets at rest. The key is never in the database: it comes from a passphrase, or from a file.
local crypto = require("moonherd.core.crypto")
local environment = require("moonherd.base.environment")
local errors = require("moonherd.base.errors")
local files = require("moonherd.base.files")
local hash = require("moonherd.core.hash")
local known_secrets = require("moonherd.secrets.known")
local sensitive = require("moonherd.secrets.sensitive")
local sql = require("moonherd.store.sql")
local uv = require("luv")

---@class moonherd.StoreCipher
---@field private key moonherd.Sensitive
local Cipher = {}
Cipher.__index = Cipher

local VARIABLE = "MOONHERD_STORE_PASSPHRASE"
local KEY_BYTES = 32
local SALT_BYTES = 16
local ROUNDS = 600000
local READ = "SELECT salt, proof FROM moonherd_key"

---@param format string
---@param ... any
---@return any never
local function fail(format, ...)
  return errors.raise("moonherd/store-key", format:format(...))
end

---@param key string
---@return moonherd.StoreCipher
local function new(key)
  return setmetatable({ key = sensitive.new(key) }, Cipher)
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
  return self:try_open(sealed) or fail("A secret in the store is damaged")
end

local function derive_in_worker(...)
  return require("moonherd.core.crypto").pbkdf2(...)
end

---@async
---@param store moonherd.Store
---@param salt string
---@return moonherd.StoreCipher
local function from_passphrase(store, salt)
  local passphrase = environment.get(VARIABLE)
  if not passphrase then
    return fail("Secrets in the store %s need its passphrase: set %s", store.name, VARIABLE)
  end
  known_secrets.add(passphrase)
  return new(require("moonherd.fiber.thread").prepare(derive_in_worker, passphrase, salt, ROUNDS)())
end

---@param store moonherd.Store
---@return moonherd.StoreCipher
local function from_file(store)
  local path = store.name .. ".key"
  if not files.kind(path) then
    fail("The key to the secrets in the store %s is missing: %s", store.name, path)
  end
  local key = hash.base64_decode(files.read_text(path)) or ""
  return #key == KEY_BYTES and new(key) or fail("%s is not a store's key", path)
end

---It is on the disk before anything that it seals can be.
---@param path string
local function write_key(path)
  files.write(path, hash.base64_encode(crypto.random_bytes(KEY_BYTES)) .. "\n", files.PRIVATE_FILE)
  for _, written in ipairs({ path, files.dirname(path) }) do
    local fd = assert(uv.fs_open(written, "r", 0))
    uv.fs_fsync(fd)
    uv.fs_close(fd)
  end
end

---@async
---@param store moonherd.Store
---@return moonherd.StoreCipher? cipher nil if another made the key first.
local function create(store)
  local in_file = store.driver.path and not environment.get(VARIABLE)
  local salt = not in_file and crypto.random_bytes(SALT_BYTES) or nil
  local derived = salt and from_passphrase(store, salt)
  return store:transaction("key", function(transaction)
    if transaction:query(READ)[1] then
      return nil
    elseif in_file and not files.kind(store.name .. ".key") then
      write_key(store.name .. ".key")
    end
    local cipher = derived or from_file(store)
    local insert = "INSERT INTO moonherd_key VALUES (?, ?)"
    transaction:queue(insert, salt and sql.bytes(salt), cipher:seal("moonherd"))
    return cipher
  end)
end

---@async
---@param store moonherd.Store
---@return moonherd.StoreCipher
function Cipher.load(store)
  local row = store:query(READ)[1]
  if not row then
    return create(store) or Cipher.load(store)
  end
  local cipher = row.salt and from_passphrase(store, row.salt) or from_file(store)
  if not cipher:try_open(row.proof) then
    local source = row.salt and "The passphrase in " .. VARIABLE
      or "The key " .. store.name .. ".key"
    fail(
      "%s is not the one that the secrets in the store %s were encrypted with",
      source,
      store.name
    )
  end
  return cipher
end

return Cipher

---A store's key. It is never in the database: it comes from a passphrase, or from a file.
local Cipher = require("moonherd.store.secrets.cipher")
local environment = require("moonherd.base.environment")
local errors = require("moonherd.base.errors")
local files = require("moonherd.base.files")
local sql = require("moonherd.store.sql")
local uv = require("luv")

local M = { VARIABLE = "MOONHERD_STORE_PASSPHRASE" }

local READ = "SELECT salt, proof FROM moonherd_key"

---@param format string
---@param ... any
---@return any never
local function fail(format, ...)
  return errors.raise("moonherd/store-key", format:format(...))
end

---@async
---@param store moonherd.Store
---@param salt string? By default a new one.
---@return moonherd.StoreCipher
function M.from_passphrase(store, salt)
  local passphrase = environment.get(M.VARIABLE)
  if not passphrase then
    return fail("Secrets in the store %s need its passphrase: set %s", store.name, M.VARIABLE)
  end
  return Cipher.derive(passphrase, salt)
end

---@param store moonherd.Store
---@return string path
function M.file_of(store)
  return store.name .. ".key"
end

---@param store moonherd.Store
---@return string path Of a new key, until it is sure to be the store's.
function M.next_file_of(store)
  return M.file_of(store) .. ".new"
end

---@param path string
---@return moonherd.StoreCipher? cipher nil if there is no such file.
function M.read_file(path)
  if files.kind(path) then
    return Cipher.from_text(files.read_text(path)) or fail("%s is not a store's key", path)
  end
end

---It is on the disk before anything that it seals can be.
---@param path string
---@param cipher moonherd.StoreCipher
function M.write_file(path, cipher)
  files.write(path, cipher:to_text(), files.PRIVATE_FILE)
  for _, written in ipairs({ path, files.dirname(path) }) do
    local fd = assert(uv.fs_open(written, "r", 0))
    uv.fs_fsync(fd)
    uv.fs_close(fd)
  end
end

---@async
---@param source moonherd.Store|moonherd.Transaction
---@return { salt: string?, proof: string }? row nil if the store has no key yet.
function M.find(source)
  return source:query(READ)[1]
end

---Makes it the store's key.
---@param transaction moonherd.Transaction
---@param cipher moonherd.StoreCipher
function M.record(transaction, cipher)
  local salt = cipher.salt and sql.bytes(cipher.salt)
  transaction:queue("DELETE FROM moonherd_key")
  transaction:queue("INSERT INTO moonherd_key VALUES (?, ?)", salt, cipher:seal("moonherd"))
end

---@async
---@param store moonherd.Store
---@return moonherd.StoreCipher? cipher nil if another made the key first.
local function create(store)
  local in_file = store.driver.path and not environment.get(M.VARIABLE)
  local derived = not in_file and M.from_passphrase(store)
  return store:transaction("key", function(transaction)
    if M.find(transaction) then
      return nil
    end
    local cipher = derived or M.read_file(M.file_of(store))
    if not cipher then
      cipher = Cipher.random()
      M.write_file(M.file_of(store), cipher)
    end
    M.record(transaction, cipher)
    return cipher
  end)
end

---@param store moonherd.Store
---@param proof string
---@return moonherd.StoreCipher
local function from_file(store, proof)
  local unfinished = M.read_file(M.next_file_of(store)) -- Left by a change of key that was killed.
  if unfinished and unfinished:try_open(proof) then
    return unfinished
  end
  return M.read_file(M.file_of(store))
    or fail("The key to the secrets in the store %s is missing: %s", store.name, M.file_of(store))
end

---@async
---@param store moonherd.Store
---@return moonherd.StoreCipher
function M.load(store)
  local row = M.find(store)
  if not row then
    return create(store) or M.load(store)
  end
  local cipher = row.salt and M.from_passphrase(store, row.salt) or from_file(store, row.proof)
  if not cipher:try_open(row.proof) then
    local source = row.salt and "The passphrase in " .. M.VARIABLE or "The key " .. M.file_of(store)
    local msg = "%s is not the one that the secrets in the store %s were encrypted with"
    fail(msg, source, store.name)
  end
  return cipher
end

---Keeps a process that has the old key from writing secrets that nobody could read.
---@async
---@param store moonherd.Store
---@param transaction moonherd.Transaction
function M.check_unchanged(store, transaction)
  local row = M.find(transaction)
  if not (row and store:secrets():try_open(row.proof)) then
    fail("The key of the store %s was changed after this process read it", store.name)
  end
end

return M

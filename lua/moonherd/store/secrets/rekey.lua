---Changes a store's key, and encrypts every secret again, in one transaction.
local Cipher = require("moonherd.store.secrets.cipher")
local contents = require("moonherd.store.contents")
local errors = require("moonherd.base.errors")
local key = require("moonherd.store.secrets.key")
local stores = require("moonherd.store")
local uv = require("luv")

local LOCK = "moonherd/key"

---@async
---@param store moonherd.Store
---@param transaction moonherd.Transaction
---@param name string The table's.
---@param column string
---@param reseal fun(text: string): string
local function reseal_column(store, transaction, name, column, reseal)
  local row_id = store.driver.ROW_ID
  local select = ("SELECT %s AS id, %s AS value FROM %s"):format(row_id, column, name)
  local update = ("UPDATE %s SET %s = ? WHERE %s = ?"):format(name, column, row_id)
  for _, row in ipairs(transaction:query(select)) do
    local resealed = row.value and reseal(row.value)
    if resealed ~= row.value then
      transaction:queue(update, resealed, row.id)
    end
  end
end

---@async
---@param store moonherd.Store
---@param passphrase string? Without one, the store gets a new key file.
return function(store, passphrase)
  if not passphrase and not store.driver.path then
    errors.raise("moonherd/store-key", "A store on a server needs a passphrase, not a key file")
  end
  local _ <close> = store:lock(LOCK, { purpose = "a change of key" })
  contents.refuse_if_in_use(store, store:holder(LOCK))
  local old = key.find(store) and store:secrets()
  local new = passphrase and Cipher.derive(passphrase) or Cipher.random()
  local file = key.file_of(store)
  local next_file = key.next_file_of(store)
  if old and not old.salt then
    key.write_file(file, old) -- If the last change was killed, it is only in the next file.
    key.write_file(file .. ".old", old)
  end
  if not passphrase then
    key.write_file(next_file, new)
  end

  ---@param text string
  local function reseal(text)
    return old and old:reseal(text, new) or text
  end
  ---@async
  store:transaction(stores.EVERY_SCOPE, function(transaction)
    if not old and key.find(transaction) then
      errors.raise("moonherd/store-key", "The store got its first key just now. Try again")
    end
    for _, found in ipairs(contents.tables(store, transaction)) do
      for _, column in ipairs(found.columns) do
        if column.type == "text" then
          reseal_column(store, transaction, found.name, column.name, reseal)
        end
      end
    end
    key.record(transaction, new)
  end)

  if not passphrase then
    assert(uv.fs_rename(next_file, file))
  elseif old and not old.salt then
    os.remove(file)
    os.remove(next_file)
  end
end

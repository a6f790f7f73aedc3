---Versions. Each part of moonherd owns some tables, and the migrations that lead to them.
local errors = require("moonherd.base.errors")

local M = {}

---@class moonherd.StoreSchema
---@field name string Also the prefix of its tables.
---@field migrations string[][] The statements that make each version. Only ever add to the end.

---@type moonherd.StoreSchema
local OWN = {
  name = "store",
  migrations = {
    {
      "CREATE TABLE moonherd_locks (name TEXT PRIMARY KEY, holder TEXT NOT NULL)",
      -- One row: the passphrase's salt, or NULL for a key file, and something that the key sealed.
      "CREATE TABLE moonherd_key (salt BYTEA, proof TEXT NOT NULL)",
    },
    {
      -- It differs each time that a lock is taken, which tells whether another has had it since.
      "ALTER TABLE moonherd_locks ADD COLUMN token BIGINT",
      "ALTER TABLE moonherd_schemas ADD COLUMN moved_to TEXT",
    },
  },
}

local CREATE = [[
  CREATE TABLE IF NOT EXISTS moonherd_schemas (name TEXT PRIMARY KEY, version BIGINT NOT NULL)]]
local READ = "SELECT * FROM moonherd_schemas"
local WRITE = [[
  INSERT INTO moonherd_schemas (name, version) VALUES (?, ?)
  ON CONFLICT (name) DO UPDATE SET version = excluded.version]]

---@param store moonherd.Store
---@param schemas moonherd.StoreSchema[]
---@param rows table[]
---@return moonherd.Statement[] statements What brings the schemas up to date.
local function pending(store, schemas, rows)
  local versions = {}
  local statements = {}
  for _, row in ipairs(rows) do
    versions[row.name] = row.version
    if row.moved_to and row.moved_to ~= store.moving_to then
      local msg = "The store %s has been moved to %s. Use that one"
      errors.raise("moonherd/store-moved", msg:format(store.name, row.moved_to))
    end
  end
  for _, schema in ipairs(schemas) do
    local found = versions[schema.name] or 0
    local known = #schema.migrations
    if found > known then
      local msg = "The store %s has version %d of the '%s' schema, but this moonherd knows only "
        .. "up to %d. Nothing was changed; use a newer moonherd"
      errors.raise("moonherd/store-too-new", msg:format(store.name, found, schema.name, known))
    end
    for version = found + 1, known do
      for _, statement in ipairs(schema.migrations[version]) do
        table.insert(statements, { statement })
      end
      table.insert(statements, { WRITE, schema.name, version })
    end
  end
  return statements
end

---Brings the store's own tables and the schema's up to date, all or nothing.
---@async
---@param store moonherd.Store
---@param schema moonherd.StoreSchema?
function M.migrate(store, schema)
  local schemas = { OWN, schema }
  local exists = store:query(store.driver.FIND_SCHEMAS)[1]
  if store.driver.is_proxied then -- Known once it has answered, and before anything is written.
    require("moonherd.store.drivers.pooler").check(store)
  end
  if pending(store, schemas, exists and store:query(READ) or {})[1] then
    store:transaction("schema", function(transaction)
      transaction:queue(CREATE)
      transaction:batch(pending(store, schemas, transaction:query(READ)))
    end)
  end
end

return M

---Moves a store from SQLite to PostgreSQL. SQLite keeps the SQL that made each table, which is in
---the dialect of both, so every schema moves as it is, whatever its version.
local contents = require("moonherd.store.contents")
local errors = require("moonherd.base.errors")
local files = require("moonherd.base.files")
local key = require("moonherd.store.secrets.key")
local sql = require("moonherd.store.sql")
local stores = require("moonherd.store")

local DEFINITIONS = [[
  SELECT sql FROM sqlite_master WHERE tbl_name = ? AND type <> 'trigger' AND sql IS NOT NULL
  ORDER BY rowid]]
local VERSIONS = "SELECT name, version FROM moonherd_schemas WHERE name <> 'store'"
local REFUSE = [[
  CREATE TRIGGER IF NOT EXISTS moved_%s_%s BEFORE %s ON %s
  BEGIN SELECT RAISE(ABORT, 'it has been moved to PostgreSQL'); END]]

---@class moonherd.StoreCopy
---@field writing moonherd.Transaction Of the destination.
---@field reseal fun(text: string): string
---@field rows table<string, integer> How many have been copied, by table.

---@param format string
---@param ... any
local function refuse(format, ...)
  errors.raise("moonherd/store-error", format:format(...) .. ". Nothing was moved")
end

---@async
---@param copy moonherd.StoreCopy
---@param reading moonherd.Transaction
---@param found moonherd.StoreTable
local function copy_table(copy, reading, found)
  for _, row in ipairs(reading:query(DEFINITIONS, found.name)) do
    copy.writing:queue(row.sql)
  end
  local insert = ("INSERT INTO %s VALUES (%s)"):format(found.name, ("?"):rep(#found.columns, ","))
  local statements = {}
  for i, row in ipairs(reading:query("SELECT * FROM " .. found.name)) do
    statements[i] = { insert }
    for position, column in ipairs(found.columns) do
      local value = row[column.name]
      if value and column.type == "text" then
        value = copy.reseal(value)
      elseif value and column.type == "bytea" then
        value = sql.bytes(value)
      end
      statements[i][position + 1] = value
    end
  end
  copy.writing:batch(statements)
  copy.rows[found.name] = #statements
end

---@async
---@param copy moonherd.StoreCopy
---@param source moonherd.Store
---@param reading moonherd.Transaction
local function copy_file(copy, source, reading)
  for _, row in ipairs(reading:query(VERSIONS)) do
    copy.writing:queue("INSERT INTO moonherd_schemas VALUES (?, ?, NULL)", row.name, row.version)
  end
  for _, found in ipairs(contents.tables(source, reading)) do
    copy_table(copy, reading, found)
  end
end

---Two stores in use would each lend the same hosts. Triggers stop the processes that have it open.
---@async
---@param source moonherd.Store
---@param transaction moonherd.Transaction
---@param destination string
local function retire(source, transaction, destination)
  for _, found in ipairs(contents.tables(source, transaction)) do
    for _, change in ipairs({ "INSERT", "UPDATE", "DELETE" }) do
      transaction:queue(REFUSE:format(found.name, change, change, found.name))
    end
  end
  transaction:queue("UPDATE moonherd_schemas SET moved_to = ?", destination)
end

---A server cannot have a key file, so the secrets of a store with one get the passphrase.
---@async
---@param source moonherd.Store
---@param destination moonherd.Store
---@param writing moonherd.Transaction
---@return fun(text: string): string reseal
local function move_key(source, destination, writing)
  local old = key.find(source) and source:secrets()
  local new = old and (old.salt and old or key.from_passphrase(destination))
  if new then
    key.record(writing, new)
  end
  return function(text)
    return old and new and old ~= new and old:reseal(text, new) or text
  end
end

---The old store is retired just before the new one commits, so the two are never both in use.
---If that commit fails, the same move can be made again.
---@async
---@param runtime moonherd.Runtime Its store is the one to move.
---@param url string
---@return table<string, integer> rows How many were moved, by table.
return function(runtime, url)
  local source = stores.at(runtime)
  local destination = stores.at(runtime, url)
  if not source.driver.path or destination.driver.path then
    refuse("A store moves from a SQLite file to a URL that starts with postgres://")
  elseif not files.kind(source.name) and not files.kind(source.name .. ".history") then
    refuse("There is no store %s", source.name)
  end
  source.moving_to = destination:identity()
  source:migrate()
  destination:migrate()
  local history = stores.open_history(runtime, nil, {})
  local rows = {}
  ---@async
  destination:transaction(stores.EVERY_SCOPE, function(writing)
    if writing:query(VERSIONS)[1] or key.find(writing) then
      refuse("%s holds a store already. Give an empty database or schema", destination.name)
    end
    local copy = { writing = writing, reseal = move_key(source, destination, writing), rows = rows }
    ---@async
    source:transaction(stores.EVERY_SCOPE, function(reading)
      contents.refuse_if_in_use(source)
      contents.refuse_if_in_use(history)
      if not source.cipher and key.find(reading) then
        refuse("The store got its first key just now")
      end
      copy_file(copy, source, reading)
      ---@async
      history:transaction(stores.EVERY_SCOPE, function(reading_history)
        copy_file(copy, history, reading_history)
      end)
      retire(source, reading, source.moving_to)
    end)
  end)
  return rows
end

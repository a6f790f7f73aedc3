---@meta moonherd.core.sqlite
local sqlite = {}

---@class moonherd.SqliteConnection: moonherd.Watchable
local Connection = {}

---Starts the statements on the thread pool. The first that fails ends the batch.
---@param statements table[] Each is `{ sql, value..., n = number of values }`.
function Connection:send(statements) end

---@return moonherd.Rows[]|false|nil results nil while the batch runs.
---@return string? failure
function Connection:results() end

---Stops a running batch, and undoes what was not committed.
function Connection:close() end

---The file, which must exist, is opened by the first batch.
---@param path string
---@param patience number Seconds that a batch waits for another's lock.
---@param keeps_log boolean? Closing leaves the write-ahead log as it is.
---@return moonherd.SqliteConnection
function sqlite.open(path, patience, keeps_log) end

return sqlite

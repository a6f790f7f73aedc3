---@meta moonherd.core.postgres
local postgres = {}

---@class moonherd.PostgresConnection: moonherd.Watchable
local Connection = {}

---@return boolean? connected nil while it connects; false if that failed or it is lost.
---@return string? failure
function Connection:status() end

---Queues the statements as one pipeline. The first that fails ends it.
---@param statements table[] Each is `{ sql, value..., n = number of values }`.
---@return false? failed
---@return string? failure
function Connection:send(statements) end

---Sends and receives what it can without waiting.
---@return moonherd.Rows[]|false|nil results nil until all have come.
---@return string? failure
function Connection:results() end

---Takes the notifications that have come. If there are none, its watcher is called when one may have.
---@return boolean notified Also true if the connection is lost.
function Connection:notified() end

---@return integer pid What the server called its process when it connected.
function Connection:backend_pid() end

function Connection:close() end

---@param url string
---@return moonherd.PostgresConnection
function postgres.connect(url) end

---@param url string
---@return boolean is_valid
---@return string? password
function postgres.read_url(url) end

return postgres

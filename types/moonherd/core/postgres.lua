---@meta moonherd.core.postgres
local postgres = {}

---Watching it tells when connecting has ended. After that, poll its socket.
---@class moonherd.PostgresConnection: moonherd.Watchable
local Connection = {}

---@return integer|false|nil socket nil while it connects; false if that failed or it is lost.
---@return string? failure
function Connection:status() end

---Queues the statements as one pipeline. The first that fails ends it.
---@param statements table[] Each is `{ sql, value..., n = number of values }`.
---@return boolean ok
---@return string? failure
function Connection:send(statements) end

---Sends and receives what it can without waiting.
---@return moonherd.Rows[]|false|nil results nil until all have come.
---@return string detail The failure, or else the poll events to wait for.
function Connection:results() end

function Connection:close() end

---@param url string
---@return moonherd.PostgresConnection
function postgres.connect(url) end

---@param url string
---@return boolean
function postgres.is_url(url) end

return postgres

---@meta moonherd.core.threads
local threads = {}

---Closing it stops the function at its next Lua instruction outside a coroutine of its own.
---@class moonherd.ThreadJob: moonherd.Watchable
local Job = {}

---@return boolean? ok nil while it runs.
---@return any ... What it returned, or the text of its error.
function Job:result() end

---@param path string The worker's `package.path`.
---@param cpath string The worker's `package.cpath`.
---@param bytecode string
---@param ... any Plain data.
---@return moonherd.ThreadJob
function threads.start(path, cpath, bytecode, ...) end

return threads

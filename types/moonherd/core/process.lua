---@meta moonherd.core.process
local process = {}

---@class moonherd.Ending
---@field exit_code integer?
---@field signal string? Without "SIG".
---@field failure string? Why there is neither.
---@field unstarted boolean The program certainly never ran.
---@field refused boolean The peer takes no more streams for now.

---A running program, on any transport. No method waits: its watcher is called when a mark comes,
---it ends, it overflows, it wants input again, or there is live output.
---@class moonherd.Stream: moonherd.Watchable
local Stream = {}

---Queues input. After the end it is dropped.
---@param ... string
function Stream:write(...) end

---Queues up to `size` bytes of an open file or a string, without making a Lua string of them.
---@param source integer|string
---@param offset integer
---@param size integer
---@return integer? count 0 at the end of the file.
---@return string? err
function Stream:write_from(source, offset, size) end

---@return boolean wanted Whether little enough input is queued for more to be worth writing.
function Stream:wants_input() end

function Stream:end_input() end

---From now on, takes "@" TAG TEXT "@" out of the output as a mark. A text that starts with "^"
---also discards what came before it on its channel.
---@param tag string
function Stream:frame(tag) end

---@return string? text
---@return moonherd.Channel? channel
function Stream:next_mark() end

---Keeps up to `limit` bytes of output (at first 1 MiB) and drops the rest. Without a limit output
---is live: none is dropped, and the program is held back until it is taken.
---@param limit integer?
function Stream:collect(limit) end

---@return boolean overflowed Whether output was dropped since the last `collect`.
---@return string? why If that was for want of memory or disk space, and not for the limit.
function Stream:overflowed() end

---@return moonherd.Output output What came since the last call.
function Stream:take() end

---@return moonherd.Ending? ending nil while it runs.
function Stream:ending() end

---Not every transport can, and none confirms it.
---@param name string Without "SIG".
function Stream:signal(name) end

---Disconnects from the program, which may go on running.
function Stream:close() end

---@class moonherd.SpawnOpts
---@field cwd string?
---@field terminal boolean? Stay in our session, so that it can prompt and gets Ctrl-C.

---A program that cannot start gives a stream that has ended as `unstarted`.
---@param argv string[]
---@param opts moonherd.SpawnOpts?
---@return moonherd.Stream
function process.spawn(argv, opts) end

return process

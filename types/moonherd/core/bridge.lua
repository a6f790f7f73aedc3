---@meta moonherd.core.bridge
local bridge = {}

---The program's end of a Stream. No method waits: its watcher is called when there is input, room
---for output, or the stream has been closed. `moonherd.transport.lua_stream` does the waiting.
---@class moonherd.Bridge: moonherd.Watchable
local Bridge = {}

---@param most integer
---@return string? bytes "" if none has come; nil once the stream is closed.
---@return boolean? last No more will come.
function Bridge:read(most) end

---@param bytes string
---@param channel moonherd.Channel? By default "stdout".
function Bridge:write(bytes, channel) end

---@return boolean full Whether the reader of the output is behind.
function Bridge:is_full() end

---@return boolean
function Bridge:is_open() end

---@param exit_code integer?
---@param failure string? Why there is none.
function Bridge:finish(exit_code, failure) end

---@return moonherd.Stream
---@return moonherd.Bridge
function bridge.new() end

return bridge

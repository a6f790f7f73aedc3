---@meta moonherd.core.signals
local signals = {}

---Handles SIGINT, SIGTERM and SIGHUP from now on, by calling `notify` from the loop. The process
---restores the terminal and exits by itself on a SIGINT that follows another signal, and when the
---loop does not hear SIGTERM or SIGHUP within five seconds.
---@param notify fun() Replaces the one before.
function signals.watch(notify) end

---@return integer? number Of the first signal.
function signals.received() end

---Makes the next signal a first one again.
function signals.forget() end

---@param erase boolean Whether stderr may hold live progress below the cursor.
function signals.erase_on_leaving(erase) end

return signals

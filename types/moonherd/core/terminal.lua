---@meta moonherd.core.terminal
local terminal = {}

---Makes any bytes safe to show. Colour codes are dropped, a carriage return ends a line, and other
---controls and bytes that are not UTF-8 read `\xNN`.
---@param text string
---@param prefix string? Put before each line, unchanged. With it, the last line is ended too.
---@return string
function terminal.clean(text, prefix) end

---Writes one text at a time to a descriptor, and never waits for its reader unasked.
---@class moonherd.Writer
local Writer = {}

---Begins a write. The last one must have ended.
---@param text string
function Writer:start(text) end

---@param seconds number How long to block, if the write has not ended.
---@return boolean? ok false while it goes on, and nil if it failed.
---@return string? why
---@return string? code Such as "EPIPE".
function Writer:outcome(seconds) end

---@param notify fun()? Called from the loop when a write that did not end at once has ended.
function Writer:watch(notify) end

---Has `notify` called in the loop's next turn.
function Writer:ring() end

---@param fd integer
---@return moonherd.Writer
function terminal.writer(fd) end

---@param fd integer
---@return integer? columns nil if it is not a terminal.
---@return integer? rows
function terminal.size(fd) end

---@param fd integer
---@return boolean background Whether the terminal is another job's for now.
function terminal.in_background(fd) end

---Opens the terminal behind `fd` again, for reading without blocking.
---@param fd integer
---@return integer? fd
---@return string? why
function terminal.reopen(fd) end

---@param fd integer
---@param on boolean?
---@return boolean? was_on
function terminal.set_echo(fd, on) end

---Forgets what has been typed and not read.
---@param fd integer
function terminal.discard_input(fd) end

return terminal

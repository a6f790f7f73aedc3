---@meta moonherd.core.editor
local editor = {}

---libedit, on stdin and stdout.
---@class moonherd.Editor
local Editor = {}

---Edits one line. The functions cannot yield, so they may wait only at the top level.
---@param prompt string What stands between two `\1` takes no room.
---@param next_byte async fun(): string? nil gives the line up.
---@param complete async fun(): string? Gives what Tab inserts.
---@return string? line With its newline; nil after Ctrl-D too.
function Editor:read(prompt, next_byte, complete) end

---@return string before The cursor.
---@return string after
function Editor:text() end

---@param prompt_width integer
---@param columns integer
---@return integer rows How far below the prompt the cursor is.
function Editor:cursor_row(prompt_width, columns) end

---Shows the prompt and the line afresh, from where the terminal's cursor is.
function Editor:draw() end

---Gives the terminal its usual mode, until `draw`.
function Editor:release() end

---@param entry string For the history.
function Editor:remember(entry) end

function Editor:close() end

---@return moonherd.Editor
function editor.new() end

return editor

---@meta moonherd.core.quote
local quote = {}

---@param text string Without NUL bytes.
---@return string word On one line, for the runner alone.
function quote.text(text) end

---@param bytes string
---@return string word On one line, from which the runner's `_put` prints the bytes.
function quote.bytes(bytes) end

return quote

---@meta moonherd.core.json

---@class moonherd.core.json
---@field null lightuserdata
local json = {}

---An integer beyond 64 bits comes back as a string of its digits. No message quotes a value.
---@param text string It may start with a BOM.
---@param opts {name: string?}? The file's name, for messages. In a file no key may repeat.
---@return any value nil on failure; null is `json.null`.
---@return string? message "name:line: cause"
---@return integer? line
---@return string? cause
function json.decode(text, opts) end

---A value with a `__data` metamethod is written as what that gives, and a byte that is not UTF-8
---as the text `\xNN`. Raises on a function, a cycle, infinity and NaN.
---@param value any
---@param opts {pretty: boolean?, masked: boolean?}? `masked` hides known secrets in its strings and numbers.
---@return string
function json.encode(value, opts) end

---As `encode`, but reads no Result's long output.
---@param value any
---@param opts {pretty: boolean?, masked: boolean?}?
---@return moonherd.Text[] parts JSON text, and in turn LongTexts, which are neither escaped nor masked.
function json.encode_parts(value, opts) end

---@param text string
---@return string escaped As it stands between the quotes of a string.
function json.escape(text) end

---Marks a table as an array, so that it is `[]` when empty.
---@generic T: table
---@param list T?
---@return T list
function json.array(list) end

---Marks a table as an object.
---@generic T: table
---@param map T?
---@param order any[]? Keys that come first, each once. The list is kept, not copied.
---@return T map
function json.object(map, order) end

---@param value any
---@return boolean array Whether it is marked as one, or unmarked with the keys 1 to n, n > 0.
function json.is_array(value) end

---@param map table
---@return any[] keys A new list: those that the document or `__order` had, then the rest sorted.
function json.keys(map) end

return json

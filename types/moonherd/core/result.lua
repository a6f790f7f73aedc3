---@meta moonherd.core.result
local result = {}

---@alias moonherd.Channel "stdout"|"stderr"

---What a job printed. `#output` is its size in bytes.
---@class moonherd.Output
---@operator len: integer
local Output = {}

---@return string
function Output:stdout() end

---@return string
function Output:stderr() end

---@return string merged Both channels, in the order in which they came.
function Output:merged() end

---@param channel moonherd.Channel
---@param bytes string
---@return moonherd.Output self
function Output:append(channel, bytes) end

---Gives back its memory or its disk space now, and leaves it empty.
function Output:clear() end

---Output that is read in pieces, since the whole may be too large for memory. `#text` is its size,
---and `tostring` gives all of it.
---@class moonherd.LongText
---@operator len: integer
local LongText = {}

---As `string.sub`.
---@param text moonherd.Text
---@param first integer
---@param last integer?
---@return string
function LongText.sub(text, first, last) end

---@return fun(): string? next_piece
function LongText:pieces() end

---@alias moonherd.Text string|moonherd.LongText

---What happened on one target. Any other name reads that key of `value`. With the option
---`sensitive`, each field that holds output is a sensitive value.
---@class moonherd.Result
---@field target moonherd.Target
---@field ok boolean
---@field status "success"|"failure"
---@field skipped boolean Whether a dry run left the action out. Reading its output then raises.
---@field error moonherd.Error? Why it failed.
---@field exit_code integer? nil when the outcome is unknown, or nothing ran.
---@field stdout string
---@field stderr string
---@field merged_output string Both, in the order in which they came.
---@field text string `stdout` without the white space around it.
---@field lines string[] The lines of `stdout`.
---@field json any `stdout` parsed as JSON.
---@field value table Bolt's form of the outcome; for a task, what it printed.
---@field message string? A task's or a transfer's text, `value._output`.
---@field sensitive moonherd.Sensitive? A task's `_sensitive`.
---@field action string Such as "command" or "task".
---@field object any The command, the task's name, or the file.
---@field [string] any
local Result = {}

---Gives the table that the Result is written as in JSON.
---@return table
function Result:to_data() end

---One Result per target, in the order of the targets. `#set`, `set[1]` and `ipairs(set)` work.
---@class moonherd.ResultSet
---@operator len: integer
---@field [integer] moonherd.Result
---@field ok boolean Whether no target failed.
---@field count integer
---@field empty boolean
---@field first moonherd.Result?
---@field ok_set moonherd.ResultSet
---@field error_set moonherd.ResultSet
---@field results moonherd.Result[]
---@field targets moonherd.Target[]
---@field names string[] The targets' names.
local ResultSet = {}

---Gives one target's Result.
---@param target string|moonherd.Target
---@return moonherd.Result?
function ResultSet:find(target) end

---Gives the Results for which `keep` is true.
---@param keep fun(result: moonherd.Result): any
---@return moonherd.ResultSet
function ResultSet:filter_set(keep) end

---Splits the set by what `key_of` returns. A Result whose key is nil is left out.
---@param key_of fun(result: moonherd.Result): any
---@return table<any, moonherd.ResultSet>
function ResultSet:group_by(key_of) end

---Gives the list that the set is written as in JSON.
---@return table[]
function ResultSet:to_data() end

---What a Result is made of. Without `value`, that is made from `output` and `exit_code`.
---@class moonherd.Outcome
---@field error moonherd.Error?
---@field exit_code integer?
---@field output moonherd.Output?
---@field value table?
---@field skipped boolean?

---@param target moonherd.Target
---@param outcome moonherd.Outcome
---@param action string
---@param object any
---@param conceal (fun(value: any): any)? Applied to each piece of output that is read.
---@return moonherd.Result
function result.new(target, outcome, action, object, conceal) end

---@param results moonherd.Result[]
---@param on_read fun()? Called once, at the first use of the set other than reading `ok`.
---@return moonherd.ResultSet
function result.set(results, on_read) end

---What was printed, without reading it if it is long. For sensitive output, an empty secret.
---@param of moonherd.Result|moonherd.Output
---@param part moonherd.Channel|"merged"
---@return moonherd.Text
function result.printed(of, part) end

---As `to_data`, with the output as `printed` gives it. It is also the metamethod `__lazy_data`.
---@param of moonherd.Result
---@return table
function result.lazy_data(of) end

---@param value any
---@return boolean
function result.is_long_text(value) end

---@return moonherd.Output empty
function result.output() end

---@param value any
---@return boolean
function result.is_result(value) end

---@param value any
---@return boolean
function result.is_set(value) end

return result

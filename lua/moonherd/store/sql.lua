---The one dialect of SQL that callers write, and the checks that make both databases agree.
local errors = require("moonherd.base.errors")

local M = {}

---SQL with a `?` for each value, then the values: `{ "DELETE FROM t WHERE id = ?", id }`.
---A value is an integer, a float, UTF-8 text, `store.bytes(s)`, nil, or a boolean (kept as 0 or 1).
---@alias moonherd.Statement any[]

---A statement's rows, each by column name. NULL is an absent field.
---@class moonherd.Rows
---@field [integer] table<string, any>
---@field changed integer How many rows it inserted, updated or deleted.

local Bytes = { __name = "moonherd.Bytes" }

---Marks a string for a BYTEA column, which takes any bytes.
---@param bytes string
---@return table
function M.bytes(bytes)
  return setmetatable({ bytes = bytes }, Bytes)
end

---@param value string
---@return boolean fits Whether a TEXT column can hold it.
function M.is_text(value)
  return utf8.len(value) ~= nil and not value:find("\0", 1, true)
end

---@param value any
local function check_value(value)
  local kind = type(value)
  if kind == "string" and not M.is_text(value) then
    errors.misuse("the store cannot keep text that is not UTF-8 or holds a NUL byte")
  elseif kind == "table" and getmetatable(value) ~= Bytes or value ~= value then
    errors.misuse("the store cannot keep %s as a value", tostring(value))
  end
end

---@param rewrite fun(code: string): string Gets the SQL between string literals.
---@param placeholder fun(number: integer): string
---@return fun(statement: moonherd.Statement): table compile Gives what the C modules take.
function M.compiler(rewrite, placeholder)
  local known = setmetatable({}, { __mode = "v" })

  ---@param sql string
  local function translate(sql)
    local count = 0
    local function next_placeholder()
      count = count + 1
      return placeholder(count)
    end
    local text = sql:gsub("([^']*)('?[^']*'?)", function(code, literal)
      return rewrite(code):gsub("%?", next_placeholder) .. literal
    end)
    local translation = { text = text, count = count }
    known[sql] = translation
    return translation
  end

  return function(statement)
    local sql = known[statement[1]] or translate(statement[1])
    if #statement > sql.count + 1 then
      errors.misuse("more values than placeholders in: %s", statement[1])
    end
    local compiled = { sql.text, n = sql.count }
    for i = 2, sql.count + 1 do
      check_value(statement[i])
      compiled[i] = statement[i]
    end
    return compiled
  end
end

return M

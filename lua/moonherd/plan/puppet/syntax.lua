---The syntax tree. The parser makes it, and `evaluate.lua` has a rule for each kind of node.
local M = {}

---A node. Its items are its operands.
---@class moonherd.Expression
---@field kind string
---@field line integer
---@field [integer] any Expressions; in a hash, pairs of them; in a case, branches.
---@field value any A literal's. A regexp or a type keeps its own here once it is compiled.
---@field name string? Of a variable or a function, or of what a merge's first hash stands for.
---@field text string? Of a type or a regexp.
---@field operator string?
---@field dotted boolean? The call is written `$first.name(...)`.
---@field lambda moonherd.LambdaSyntax? A call's.
---@field subject moonherd.Expression? What a case looks at.
---@field must_match boolean? The case is a selector, which fails if no branch fits.
---@field call_at moonherd.CallAt? Calls a function from this node's line.

---@class moonherd.LambdaSyntax
---@field parameters moonherd.LambdaParameter[]
---@field body moonherd.Expression
---@field escapes boolean? It calls `next` or `break`.

---@class moonherd.LambdaParameter
---@field name string
---@field type string?
---@field parsed moonherd.Type? Its type, once it has been needed.
---@field default moonherd.Expression|false

---@param kind string
---@param line integer
---@param fields table
---@return moonherd.Expression
function M.node(kind, line, fields)
  fields.kind = kind
  fields.line = line
  return fields
end

return M

---Parses the expressions of the Puppet language, by precedence climbing.
local Scanner = require("moonherd.plan.puppet.scanner")
local grammar = require("moonherd.schema.types.grammar")
local heredoc = require("moonherd.plan.puppet.heredoc")
local json = require("moonherd.core.json")
local lpeg = require("lpeg")
local strings = require("moonherd.plan.puppet.strings")
local syntax = require("moonherd.plan.puppet.syntax")
local tables = require("moonherd.base.tables")

local C, P, S = lpeg.C, lpeg.P, lpeg.S
local node = syntax.node
local token = Scanner.token

local M = {}

local PRECEDENCE = {}
for level, operators in ipairs({
  "=",
  "or",
  "and",
  "?",
  "< <= > >=",
  "== !=",
  "<< >>",
  "+ -",
  "* / %",
  "=~ !~",
  "in",
}) do
  for operator in operators:gmatch("%S+") do
    PRECEDENCE[operator] = level
  end
end

local OPERATOR = token(
  C(
    (P("or") + "and" + "in") * -grammar.letter
      + (S("=!") * S("=~") + S("<>") * "=" + "<<" + ">>")
      + (S("=?<>+*/%-") - "=>")
  )
)
local WORD = token(C(grammar.word))
local NUMBER = token(grammar.number)
local SINGLE_QUOTED = token(grammar.single_quoted)
local REGEXP = token(grammar.regexp)
local TYPE = token(C(grammar.type / 0))
local OPENING = token(S(" \t") ^ 0 * C("(")) -- On a new line it would start a statement.

local CONSTANTS = { ["true"] = true, ["false"] = false, undef = json.null }
local BARE_CALLS = tables.set({ "debug", "info", "notice", "warning", "err", "fail" })
local HAS_EFFECT = tables.set({ "assign", "call", "if", "case", "and", "or", "=~" })

local expression, statements

---@param scanner moonherd.Scanner
---@return moonherd.Expression
local function block(scanner)
  scanner:expect("{")
  local body = statements(scanner)
  scanner:expect("}")
  return body
end

---@param scanner moonherd.Scanner
---@return moonherd.Expression
local function item(scanner)
  local line = scanner:here()
  return scanner:accept("*") and node("splat", line, { expression(scanner) }) or expression(scanner)
end

---@param scanner moonherd.Scanner
---@return moonherd.Expression[] pair
local function entry(scanner)
  local key = item(scanner)
  scanner:expect("=>")
  return { key, expression(scanner) }
end

---Reads arguments or elements. Entries that follow each other there are one hash, without braces.
---@param scanner moonherd.Scanner
---@param close string
---@return moonherd.Expression[]
local function items(scanner, close)
  local list = {}
  local hash
  local read = scanner:list(close, function()
    return { item(scanner), scanner:accept("=>") and expression(scanner) }
  end)
  for _, pair in ipairs(read) do
    if not pair[2] then
      list[#list + 1] = pair[1]
      hash = nil
    elseif hash then
      hash[#hash + 1] = pair
    else
      hash = node("hash", pair[1].line, { pair })
      list[#list + 1] = hash
    end
  end
  return list
end

---@param scanner moonherd.Scanner
---@return moonherd.LambdaParameter
local function parameter(scanner)
  local type_text = scanner:take(TYPE)
  local name = scanner:take(strings.VARIABLE) or scanner:unexpected("a parameter such as $item")
  return { name = name, type = type_text, default = scanner:accept("=") and expression(scanner) }
end

---Reads what follows a function's name.
---@param scanner moonherd.Scanner
---@param call moonherd.Expression
---@param opened boolean Whether its parenthesis was taken.
---@return moonherd.Expression call
local function finish_call(scanner, call, opened)
  table.insert(scanner.uses, call)
  tables.extend(call, opened and items(scanner, ")") or {})
  if call.name == "next" or call.name == "break" then
    scanner.escapes = scanner.escapes + 1
  elseif call.name == "apply" and scanner:sees("{") then
    scanner:fail(
      "apply needs Puppet; docs/start/coming-from-bolt.md shows herd.apply, which does not"
    )
  elseif scanner:accept("|") then
    local escapes = scanner.escapes
    call.lambda = { parameters = scanner:list("|", parameter), body = block(scanner) }
    call.lambda.escapes = scanner.escapes > escapes
  end
  return call
end

---@type table<string, fun(scanner: moonherd.Scanner, line: integer): moonherd.Expression>
local KEYWORDS = {}

KEYWORDS["if"] = function(scanner, line)
  local choice = node("if", line, { expression(scanner), block(scanner) })
  if scanner:accept("elsif") then
    choice[3] = scanner:nested(KEYWORDS["if"], scanner:here())
  elseif scanner:accept("else") then
    choice[3] = block(scanner)
  end
  return choice
end

function KEYWORDS.unless(scanner, line)
  local choice = KEYWORDS["if"](scanner, line)
  choice[1] = node("not", line, { choice[1] })
  return choice
end

function KEYWORDS.case(scanner, line)
  local case = node("case", line, { subject = expression(scanner) })
  scanner:expect("{")
  while not scanner:accept("}") do
    case[#case + 1] = { options = scanner:list(":", item), body = block(scanner) }
  end
  return case
end

function KEYWORDS.default(_, line)
  return node("default", line, {})
end

---@param scanner moonherd.Scanner
---@param word string
---@param line integer
---@return moonherd.Expression
local function after_word(scanner, word, line)
  if KEYWORDS[word] then
    return KEYWORDS[word](scanner, line)
  elseif CONSTANTS[word] ~= nil then
    return node("literal", line, { value = CONSTANTS[word] })
  end
  local call = node("call", line, { name = word })
  if scanner:take(OPENING, true) then
    return finish_call(scanner, call, true)
  elseif BARE_CALLS[word] and scanner.text:find("^[ \t]+[$'\"]", scanner.position) then
    repeat
      call[#call + 1] = expression(scanner)
    until not scanner:accept(",")
    return call
  end
  return node("literal", line, { value = word })
end

---The tokens that make an expression alone, each with its node's kind and the field it fills.
local TOKENS = {
  { strings.VARIABLE, "variable", "name" },
  { NUMBER, "literal", "value" },
  { SINGLE_QUOTED, "literal", "value" },
  { REGEXP, "regexp", "text" },
  { TYPE, "type", "text" },
}

---@param scanner moonherd.Scanner
---@return moonherd.Expression
local function primary(scanner)
  local line = scanner:here()
  for _, form in ipairs(TOKENS) do
    local pattern, kind, field = table.unpack(form)
    local capture = scanner:take(pattern)
    if capture then
      local simple = node(kind, line, { [field] = capture })
      if kind == "type" then
        table.insert(scanner.uses, simple)
      end
      return simple
    end
  end
  local word = scanner:take(WORD)
  if word then
    return after_word(scanner, word, line)
  elseif scanner:accept('"') then
    return strings.parse(scanner, line, strings.QUOTED, expression)
  elseif scanner:accept("@(") then
    return heredoc.parse(scanner, line, expression)
  elseif scanner:accept("[") then
    return node("array", line, items(scanner, "]"))
  elseif scanner:accept("{") then
    return node("hash", line, scanner:list("}", entry))
  elseif not scanner:accept("(") then
    scanner:unexpected("a value")
  end
  local inner = expression(scanner)
  scanner:expect(")")
  return inner
end

---@param scanner moonherd.Scanner
---@param value moonherd.Expression
---@return moonherd.Expression
local function postfix(scanner, value)
  while true do
    local line = scanner:here()
    if scanner:accept("[", true) then
      value = node("index", line, tables.extend({ value }, scanner:list("]", item)))
    elseif value.kind == "type" and scanner:take(OPENING, true) then
      value = finish_call(scanner, node("call", line, { value, name = "new" }), true)
    elseif scanner:accept(".") then
      local name = scanner:take(WORD) or scanner:unexpected("a function's name")
      local call = node("call", line, { value, name = name, dotted = true })
      value = finish_call(scanner, call, scanner:take(OPENING, true) ~= nil)
    else
      return value
    end
    scanner:count_link()
  end
end

---@param scanner moonherd.Scanner
---@return moonherd.Expression
local function unary(scanner)
  local line = scanner:here()
  if scanner:accept("!") then
    return node("not", line, { scanner:nested(unary) })
  elseif scanner:accept("-") then
    local zero = node("literal", line, { value = 0 })
    return node("binary", line, { zero, scanner:nested(unary), operator = "-" })
  end
  return postfix(scanner, primary(scanner))
end

---@param scanner moonherd.Scanner
---@param case moonherd.Expression
---@return moonherd.Expression case
local function selector(scanner, case)
  scanner:expect("{")
  for i, pair in ipairs(scanner:list("}", entry)) do
    case[i] = { options = { pair[1] }, body = pair[2] }
  end
  return case
end

---@param scanner moonherd.Scanner
---@param least integer The loosest operators to take.
---@param first moonherd.Expression? Already read.
---@return moonherd.Expression
local function climb(scanner, least, first)
  local left = first and postfix(scanner, first) or unary(scanner)
  while true do
    local before = scanner.position
    local line = scanner:here()
    local operator = scanner:take(OPERATOR)
    if not operator or PRECEDENCE[operator] < least then
      scanner.position = before
      return left
    elseif operator == "?" then
      left = selector(scanner, node("case", line, { subject = left, must_match = true }))
    elseif operator == "=" and left.kind ~= "variable" and left.kind ~= "array" then
      scanner:fail("only a variable, or an array of them, can be assigned to")
    elseif operator == "=" then
      left = node("assign", line, { left, expression(scanner) })
    else
      local right = climb(scanner, PRECEDENCE[operator] + 1)
      left = node("binary", line, { left, right, operator = operator })
    end
    scanner:count_link()
  end
end

---@param scanner moonherd.Scanner
---@param first moonherd.Expression?
---@return moonherd.Expression
function expression(scanner, first)
  return scanner:nested(climb, 1, first)
end

---@param scanner moonherd.Scanner
---@return moonherd.Expression
function statements(scanner)
  local body = node("statements", scanner:here(), {})
  while not scanner:sees("}") and scanner:ahead() <= #scanner.text do
    local last = body[#body]
    -- This is also what stops a shell script from being run as its last word.
    if last and not HAS_EFFECT[last.operator or last.kind] then
      scanner:unexpected("an operator")
    end
    body[#body + 1] = expression(scanner)
    scanner:accept(";")
  end
  return body
end

---Raises `bolt/invalid-plan` for a mistake.
---@param scanner moonherd.Scanner
---@return moonherd.Expression
function M.code(scanner)
  local body = statements(scanner)
  if scanner:sees("}") then
    scanner:unexpected("the end")
  end
  return body
end

---@param scanner moonherd.Scanner Over text with `$name` and `${...}` in it, and no quotes.
---@return moonherd.Expression
function M.text(scanner)
  return strings.parse(scanner, scanner:here(), strings.UNQUOTED, expression)
end

return M

---Parses text with `$name` and `${...}` in it.
local Scanner = require("moonherd.plan.yaml.language.scanner")
local grammar = require("moonherd.base.types.grammar")
local lpeg = require("lpeg")

local C, P, S = lpeg.C, lpeg.P, lpeg.S
local node, token = Scanner.node, Scanner.token

local M = {}

local name = P("::") ^ -1 * C(grammar.letter ^ 1 * ("::" * grammar.letter ^ 1) ^ 0)
local dollar = "$" * -(name + "{")
local hex = lpeg.R("09", "af", "AF")
local code_point = ("u{" * C(hex * hex ^ -5) * "}" + "u" * C(hex * hex * hex * hex))
  / function(digits)
    return utf8.char(tonumber(digits, 16))
  end
local letter = C(S("nrts")) / { n = "\n", r = "\r", t = "\t", s = " " }
local escape = ("\\" * (C(S("\\\"'$")) + letter + code_point)) / 1

M.VARIABLE = token("$" * name)

local LEADING_NAME = token(name * #(S(".[") + grammar.space * "}"))
local YAML_TEXT = token(C((dollar + (1 - P("$"))) ^ 1))
local QUOTED_TEXT = token(lpeg.Cs((escape + dollar + (1 - S('$"'))) ^ 1))

---@param scanner moonherd.Scanner
---@param line integer
---@param quoted boolean It is in an expression, so it has escapes and ends at a quote. YAML has
---dealt with both otherwise.
---@param expression fun(scanner: moonherd.Scanner, first: moonherd.Expression?): moonherd.Expression
---@return moonherd.Expression
function M.parse(scanner, line, quoted, expression)
  local parts = node("interpolation", line, {})
  while not (quoted and scanner:accept('"', true)) do
    local text = scanner:take(quoted and QUOTED_TEXT or YAML_TEXT, true)
    local variable = not text and scanner:take(M.VARIABLE, true)
    if text then
      parts[#parts + 1] = node("literal", parts.line, { value = text })
    elseif variable then
      parts[#parts + 1] = node("variable", parts.line, { name = variable })
    elseif scanner:accept("${", true) then
      variable = scanner:take(LEADING_NAME)
      local first = variable and node("variable", parts.line, { name = variable })
      parts[#parts + 1] = expression(scanner, first)
      scanner:expect("}")
    elseif quoted then
      scanner:unexpected("a closing quote")
    else
      break
    end
  end
  return parts
end

return M

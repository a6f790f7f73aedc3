---The grammar of label filters. A filter is only ever run here, never turned into SQL.
local errors = require("moonherd.base.errors")
local lpeg = require("lpeg")
local quantity = require("moonherd.pool.filter.quantity")
local tables = require("moonherd.base.tables")

local C = lpeg.C
local Cc = lpeg.Cc
local Ct = lpeg.Ct
local P = lpeg.P
local R = lpeg.R
local S = lpeg.S

local M = {}

---A test of one label.
---@class moonherd.Filter
---@field text string
---@field key string
---@field absent boolean? Hosts that lack the label pass. They fail any other filter.
---@field amount (fun(label: string): number?)? Reads the label, if this asks for at least so much.
---@field test fun(value: string): boolean, string? Also says what the value should have been.

local LONGEST = 64 << 10

local space = S(" \t\r\n") ^ 0
local letter = R("az", "AZ", "09", "\128\255") + S("_-./\\")
local word = C(quantity.NUMBER * -letter + letter ^ 1)
local quoted = '"' * C((1 - P('"')) ^ 0) * '"' + "'" * C((1 - P("'")) ^ 0) * "'"
local key = (C(letter ^ 1) + quoted) * space
local function joined(words)
  return table.concat(words, " ")
end
-- Without this, `rack = a and gpu` would quietly look for the rack "a and gpu".
local conjunction = (S("aA") * S("nN") * S("dD") + S("oO") * S("rR")) * -letter
local value = quoted * space + Ct(word * space * (-conjunction * word * space) ^ 0) / joined
local IN = S("iI") * S("nN")
local NOT = S("nN") * S("oO") * S("tT")

local KEY = space * C(P("!") ^ -1) * space * key * lpeg.Cp()
local OPERATOR = (
  C(P("==") + "!=" + "<=" + ">=" + "~=" + "!~" + S("=<>"))
  + IN * -letter * Cc("in")
  + NOT * space * IN * -letter * Cc("not in")
)
  * space
  * lpeg.Cp()

---@param operator string
---@param values string[]
local function among(operator, values)
  local set = tables.set(values)
  local wanted = operator ~= "!=" and operator ~= "not in"
  return function(label)
    return (set[label] or false) == wanted
  end
end

---@param operator string
---@param kind moonherd.QuantityKind
---@param amount number
local function compares(operator, kind, amount)
  local direction = operator:sub(1, 1)
  local or_equal = #operator == 2
  return function(label)
    local found = kind.read(label)
    if not found then
      return false, kind.name
    elseif found == amount then
      return or_equal
    end
    return (found < amount) == (direction == "<")
  end
end

---@param operator string
---@param pattern string
local function matches(operator, pattern)
  local regex, why = require("moonherd.core.regex").compile(pattern)
  if not regex then
    return nil, why
  end
  return function(label)
    return (regex:find(label) ~= nil) == (operator == "~=")
  end
end

local EQUALITY = {
  operand = Ct(value),
  expected = "a value, in quotes unless it is made of letters, digits and _ - . / \\",
  build = among,
}
local MEMBERSHIP = {
  operand = "(" * space * Ct(value * ("," * space * value) ^ 0) * ")",
  expected = "a list such as (a, b)",
  build = among,
}
local COMPARISON = {
  operand = Ct(C(quantity.NUMBER) * space * C(quantity.UNIT ^ -1)),
  expected = "a number, with or without a unit",
  build = function(operator, parts)
    return compares(operator, quantity.kind_of(parts[1], parts[2]))
  end,
}
local REGEX = { operand = quoted, expected = "a regular expression in quotes", build = matches }

-- stylua: ignore
local FORMS = {
  ["="] = EQUALITY, ["=="] = EQUALITY, ["!="] = EQUALITY,
  ["in"] = MEMBERSHIP, ["not in"] = MEMBERSHIP,
  ["<"] = COMPARISON, ["<="] = COMPARISON, [">"] = COMPARISON, [">="] = COMPARISON,
  ["~="] = REGEX, ["!~"] = REGEX,
}

---@param text string
---@param why string
local function refuse(text, why)
  local joins = (P(1) - " " * conjunction) ^ 1 * " "
  if joins:match(text) then
    why = why .. ". There is no 'and' or 'or': give several filters, or use 'in (a, b)'"
  end
  errors.raise("moonherd/pool-filter", ("Invalid filter '%s': %s"):format(text, why))
end

---Raises `moonherd/pool-filter` if the text is not one.
---@param text string
---@return moonherd.Filter
function M.parse(text)
  if #text > LONGEST or not utf8.len(text) or text:find("\0", 1, true) then
    errors.raise("moonherd/pool-filter", "Invalid filter: it must be UTF-8 text of at most 64 KiB")
  end
  local negation, name, position = KEY:match(text)
  if not name or name == "" then
    refuse(text, "it must start with the name of a label")
  elseif position > #text then
    local function present()
      return negation == ""
    end
    return { text = text, key = name, absent = negation == "!", test = present }
  elseif negation == "!" then
    refuse(text, "'!' only tests that a label is absent; use !=, 'not in' or !~")
  end
  local operator, rest = OPERATOR:match(text, position)
  if not operator then
    refuse(text, ("expected =, !=, <, <=, >, >=, in, not in, ~= or !~ after '%s'"):format(name))
  end
  local form = FORMS[operator]
  local operand = (form.operand * space * -1):match(text, rest)
  if not operand then
    refuse(text, ("'%s' must be followed by just %s"):format(operator, form.expected))
  end
  local test, why = form.build(operator, operand)
  return {
    text = text,
    key = name,
    test = test or refuse(text, why --[[@as string]]),
  }
end

---@param name string
---@param wanted string Any text at all: it is not parsed. Its letter case does not matter.
---@return moonherd.Filter
function M.equal(name, wanted)
  wanted = wanted:lower()
  local function test(label)
    return label:lower() == wanted
  end
  return { text = ("%s = %q"):format(name, wanted), key = name, test = test }
end

---@param name string
---@param kind moonherd.QuantityKind
---@param amount number
---@param shown any
---@return moonherd.Filter
function M.at_least(name, kind, amount, shown)
  local text = ("%s >= %s"):format(name, shown)
  return { text = text, key = name, test = compares(">=", kind, amount), amount = kind.read }
end

return M

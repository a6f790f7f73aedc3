---A cursor over the text of an expression. The parser asks for the token that it expects, since
---only it knows whether a slash divides or starts a regular expression.
local errors = require("moonherd.base.errors")
local grammar = require("moonherd.schema.types.grammar")
local lpeg = require("lpeg")

local DEPTH_MAX, LINKS_MAX = 100, 5000

---@class moonherd.Scanner
---@field text string
---@field position integer Just after the last token.
---@field file string
---@field uses moonherd.Expression[] Its calls and types, for checking before a run.
---@field escapes integer How many calls of `next` and `break` it has passed.
---@field private line integer Of `counted`.
---@field private counted integer
---@field private depth integer
---@field private links integer?
---@field private taken { from: integer, to: integer }? The lines that heredocs have taken.
local Scanner = {}
Scanner.__index = Scanner

---@param scalar moonherd.YamlNode
---@param file string
---@param uses moonherd.Expression[]
---@return moonherd.Scanner
function Scanner.new(scalar, file, uses)
  local self =
    { text = scalar.text, file = file, uses = uses, position = 1, depth = 0, escapes = 0 }
  -- Only a block's lines are the file's. It starts below its bar.
  local is_block = scalar.style == "literal"
  self.line, self.counted = scalar.line + (is_block and 1 or 0), is_block and 1 or #self.text
  return setmetatable(self, Scanner)
end

---@param text string A heredoc's.
---@param line integer Where that starts.
---@return moonherd.Scanner
function Scanner:over(text, line)
  local inner = { text = text, position = 1, line = line, counted = 1, escapes = 0 }
  inner.file, inner.uses, inner.depth = self.file, self.uses, self.depth
  return setmetatable(inner, Scanner)
end

---@param pattern any With one capture.
---@return any token A pattern for `take`.
function Scanner.token(pattern)
  return lpeg.Cp() * pattern * lpeg.Cp()
end

---@return integer position Of the next token.
function Scanner:ahead()
  local ahead, taken = grammar.space:match(self.text, self.position), self.taken
  if taken and self.position < taken.from and ahead >= taken.from then
    return grammar.space:match(self.text, taken.to)
  end
  return ahead
end

---@return fun(): string? lines Those below the present one. The tokens go on around them.
function Scanner:lines_below()
  if not self.taken or self.position >= self.taken.from then
    local from = self.text:match("^[^\n]*\n?()", self.position)
    self.taken = { from = from, to = from }
  end
  local taken = self.taken --[[@cast taken -nil]]
  return function()
    local line = self.text:match("^[^\n]*\n?", taken.to)
    taken.to = taken.to + #line
    return line ~= "" and line or nil
  end
end

---@return integer line Of the next token.
function Scanner:here()
  local ahead = math.min(self:ahead(), #self.text)
  if ahead > self.counted then
    self.line = self.line + select(2, self.text:sub(self.counted, ahead - 1):gsub("\n", ""))
    self.counted = ahead
  end
  return self.line
end

---@param token any
---@param touching boolean? No white space may come first.
---@return any capture nil if the token is not next.
function Scanner:take(token, touching)
  local _, capture, after = token:match(self.text, touching and self.position or self:ahead())
  self.position = after or self.position
  return capture
end

---@param symbol string Punctuation, or a keyword.
---@param touching boolean?
---@return boolean
function Scanner:sees(symbol, touching)
  local first = touching and self.position or self:ahead()
  return self.text:sub(first, first + #symbol - 1) == symbol
    and not (symbol:find("^%a") and self.text:find("^[%w_]", first + #symbol))
end

---@param symbol string
---@param touching boolean?
---@return boolean accepted
function Scanner:accept(symbol, touching)
  local seen = self:sees(symbol, touching)
  self.position = seen and (touching and self.position or self:ahead()) + #symbol or self.position
  return seen
end

---@param format string
---@param ... any
function Scanner:fail(format, ...)
  local place = { file = self.file, line = self:here() }
  error(errors.new("bolt/invalid-plan", format:format(...), place))
end

---@param wanted string
function Scanner:unexpected(wanted)
  local found = self.text:match("^[%w_$:]+", self:ahead())
    or self.text:match("^.[\x80-\xBF]*", self:ahead())
  self:fail("expected %s, found %s", wanted, found and "'" .. found .. "'" or "the end")
end

---@param symbol string
function Scanner:expect(symbol)
  if not self:accept(symbol) then
    self:unexpected("'" .. symbol .. "'")
  end
end

---@generic T
---@param parse fun(scanner: moonherd.Scanner, ...: any): T
---@param ... any
---@return T
function Scanner:nested(parse, ...)
  self.depth = self.depth + 1
  if self.depth > DEPTH_MAX then
    self:fail("the expression is nested over %d deep", DEPTH_MAX)
  end
  local parsed = parse(self, ...)
  self.depth = self.depth - 1
  return parsed
end

---Counts an operator, an index or a dotted call. A chain of them is flat here, but not when it runs.
function Scanner:count_link()
  self.links = (self.links or 0) + 1
  if self.links > LINKS_MAX then
    self:fail("the value has over %d operators, indexes and dots", LINKS_MAX)
  end
end

---Reads items with commas between them, and then the closing symbol.
---@generic T
---@param close string
---@param parse fun(scanner: moonherd.Scanner): T
---@return T[]
function Scanner:list(close, parse)
  local items = {}
  while not self:accept(close) do
    items[#items + 1] = parse(self)
    if not (self:accept(",") or self:sees(close)) then
      self:unexpected(("',' or '%s'"):format(close))
    end
  end
  return items
end

---A piece of the syntax tree. `evaluate.lua` has a rule for each kind.
---@class moonherd.Expression
---@field kind string
---@field line integer
---@field [string|integer] any

---@param kind string
---@param line integer
---@param fields table
---@return moonherd.Expression
function Scanner.node(kind, line, fields)
  fields.kind, fields.line = kind, line
  return fields
end

return Scanner

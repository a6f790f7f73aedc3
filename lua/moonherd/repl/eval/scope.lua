---Runs entries of Lua as if they were the lines of one file: a `local` lasts, and closures share it.
---
---A local lives on as an upvalue of a function that is made at its entry's end. Later entries are
---compiled inside declarations of the same names, and joined to those upvalues.
local errors = require("moonherd.base.errors")
local tables = require("moonherd.base.tables")

---@class moonherd.ReplScope
---@field globals table<string, any>
---@field private cells table<string, [function, integer]>
local Scope = {}
Scope.__index = Scope

Scope.CHUNK_NAME = "=repl"

---@param globals table<string, any>
---@return moonherd.ReplScope
function Scope.new(globals)
  return setmetatable({ globals = setmetatable(globals, { __index = _G }), cells = {} }, Scope)
end

---@param source string
---@return "expression"|"statements"|"incomplete"|"invalid" form
---@return string? why
function Scope.form(source)
  local expression, why_not = load("return " .. source, Scope.CHUNK_NAME, "t")
  if expression then
    return "expression"
  end
  local statements, why = load(source, Scope.CHUNK_NAME, "t")
  if statements then
    return "statements"
  end
  local ends_early = assert(why):find("<eof>$") or assert(why_not):find("near <eof>$")
  return ends_early and "incomplete" or "invalid", why
end

---@param source string
---@return string[] names Every word in it that could be a variable.
function Scope.words(source)
  local words = {}
  for word in source:gmatch("%f[%w_][%a_][%w_]*") do
    words[word] = true
  end
  return tables.filter(tables.sorted_keys(words), function(word)
    return word ~= "_ENV" and load("local " .. word)
  end)
end

---@param fn function
---@return table<string, integer> indices
local function upvalues(fn)
  local indices = {}
  for i = 1, debug.getinfo(fn, "u").nups do
    indices[debug.getupvalue(fn, i)] = i
  end
  return indices
end

---@param name string
---@return any
function Scope:get(name)
  local cell = self.cells[name]
  if cell then
    return (select(2, debug.getupvalue(cell[1], cell[2])))
  end
  return self.globals[name]
end

---@param name string
---@param value any
function Scope:set(name, value)
  self.cells[name] = nil
  self.globals[name] = value
end

---@return string[] names Of all variables.
function Scope:names()
  return tables.filter(
    tables.map(tables.sorted_keys(tables.merge(_G, self.globals, self.cells)), tostring),
    function(name)
      return self:get(name) ~= nil
    end
  )
end

---@private
---@param closure function It reads each of the words, and gives their values.
---@param words string[]
---@return string[] declared
function Scope:keep(closure, words)
  local indices = upvalues(closure)
  local values = closure()
  local declared = {}
  for i, name in ipairs(words) do
    local index = indices[name]
    local old = self.cells[name]
    if index then
      local is_old = old and debug.upvalueid(old[1], old[2]) == debug.upvalueid(closure, index)
      self.cells[name] = { closure, index }
      declared[#declared + 1] = not is_old and name or nil
    elseif not rawequal(values[i], self:get(name)) and values[i] == values[i] then
      self:set(name, values[i]) -- A <const> that the compiler folded away.
      declared[#declared + 1] = name
    end
  end
  return declared
end

---@private
---@param body string
---@param words string[]
---@return function?
function Scope:compile(body, words)
  local known = tables.filter(words, function(name)
    return self.cells[name]
  end)
  local head = known[1] and "local " .. table.concat(known, ",") or ""
  local text = ("%s return function(...) %s\nend"):format(head, body)
  local outer = load(text, Scope.CHUNK_NAME, "t", self.globals)
  local entry = outer and outer()
  for name, index in pairs(entry and upvalues(entry) or {}) do
    if self.cells[name] then
      debug.upvaluejoin(assert(entry), index, table.unpack(self.cells[name]))
    end
  end
  return entry
end

---@async
---@param source string
---@return table values Packed.
---@return string[] declared The locals that it added.
function Scope:run(source)
  local form, why = Scope.form(source)
  if why then
    error(errors.from(why))
  end
  local words = Scope.words(source)
  local declared = {}
  local ending = ("\n;(...)(function() return {%s} end)"):format(table.concat(words, ","))
  -- Nothing can follow a `return`, so such an entry does without the ending.
  local entry = form == "expression" and self:compile("return " .. source, words)
    or self:compile(source .. ending, words)
    or self:compile(source, words)
    or errors.misuse("this entry uses more local variables than Lua allows")
  local values = table.pack(entry(form == "statements" and function(closure)
    declared = self:keep(closure, words)
  end or nil))
  return values, declared
end

return Scope

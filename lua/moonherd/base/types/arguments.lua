---Reads the arguments of a type, and refuses those that it does not take.
local errors = require("moonherd.base.errors")

local M = {}

---@param self moonherd.Type
---@param takes string
function M.refuse(self, takes)
  errors.misuse("'%s' is not a type: %s takes %s", self.text, self.name, takes)
end

---@param argument any
---@return boolean
function M.is_type(argument)
  return type(argument) == "table" and argument.name ~= nil
end

---@param self moonherd.Type
---@param least integer Unless it has no arguments at all.
---@param most number
---@return moonherd.Type[] types Those that its arguments start with.
function M.types(self, least, most)
  local types = {}
  while M.is_type(self.arguments[#types + 1]) do
    types[#types + 1] = self.arguments[#types + 1]
  end
  if #types > most or (#types < least and self.arguments[1] ~= nil) then
    M.refuse(self, most == 1 and "one type" or most == 2 and "two types" or "types")
  end
  return types
end

---@param self moonherd.Type
---@param count integer
function M.at_most(self, count)
  if #self.arguments > count then
    M.refuse(self, count == 0 and "no arguments" or "no such arguments")
  end
end

---@param self moonherd.Type
---@param first integer Where its bounds start.
---@return number least
---@return number most
function M.bounds(self, first)
  M.at_most(self, first + 1)
  local bounds = { -math.huge, math.huge }
  for i = first, #self.arguments do
    local argument = self.arguments[i]
    if type(argument) == "number" then
      bounds[i - first + 1] = argument
    elseif type(argument) ~= "table" or next(argument) then
      M.refuse(self, "numbers or 'default' as its bounds")
    end
  end
  if bounds[1] > bounds[2] then
    M.refuse(self, "the lower bound first")
  end
  return bounds[1], bounds[2]
end

return M

---Reads the arguments of a type, and refuses those that it does not take.
local errors = require("moonherd.base.errors")

local M = {}

---@param declared moonherd.Type
---@param takes string
function M.refuse(declared, takes)
  errors.misuse("'%s' is not a type: %s takes %s", declared.text, declared.name, takes)
end

---@param argument any
---@return boolean
function M.is_type(argument)
  return type(argument) == "table" and argument.name ~= nil
end

---@param declared moonherd.Type
---@param least integer Unless it has no arguments at all.
---@param most number
---@return moonherd.Type[] types Those that its arguments start with.
function M.types(declared, least, most)
  local types = {}
  while M.is_type(declared.arguments[#types + 1]) do
    types[#types + 1] = declared.arguments[#types + 1]
  end
  if #types > most or (#types < least and declared.arguments[1] ~= nil) then
    M.refuse(declared, most == 1 and "one type" or most == 2 and "two types" or "types")
  end
  return types
end

---@param declared moonherd.Type
---@param count integer
function M.at_most(declared, count)
  if #declared.arguments > count then
    M.refuse(declared, count == 0 and "no arguments" or "no such arguments")
  end
end

---@param declared moonherd.Type
---@param first integer Where its bounds start.
---@return number least
---@return number most
function M.bounds(declared, first)
  M.at_most(declared, first + 1)
  local bounds = { -math.huge, math.huge }
  for i = first, #declared.arguments do
    local argument = declared.arguments[i]
    if type(argument) == "number" then
      bounds[i - first + 1] = argument
    elseif type(argument) ~= "table" or next(argument) then
      M.refuse(declared, "numbers or 'default' as its bounds")
    end
  end
  if bounds[1] > bounds[2] then
    M.refuse(declared, "the lower bound first")
  end
  return bounds[1], bounds[2]
end

return M

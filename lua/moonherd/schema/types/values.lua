---What Lua's values are, in the words of Bolt's types.
local json = require("moonherd.core.json")

local M = {}

local SIMPLE =
  { ["nil"] = "Undef", boolean = "Boolean", string = "String", ["function"] = "Callable" }

---@param value any
---@return string kind Such as "Integer", "Hash" or "Target".
function M.kind(value)
  local lua_type = type(value)
  if lua_type == "number" then
    return math.type(value) == "integer" and "Integer" or "Float"
  elseif SIMPLE[lua_type] or value == json.null then
    return SIMPLE[lua_type] or "Undef"
  end
  local meta = getmetatable(value)
  if meta and meta.__name and (lua_type ~= "table" or meta.__index or meta.__tostring) then
    return meta.__name:match("[^.]*$")
  elseif lua_type ~= "table" then
    return lua_type
  end
  return json.is_array(value) and "Array" or "Hash"
end

---Lua's `{}` is an array as much as a hash.
---@param value any
---@return boolean
function M.is_array(value)
  return M.kind(value) == "Array"
    or (type(value) == "table" and not getmetatable(value) and next(value) == nil)
end

return M

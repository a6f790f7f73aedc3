---The one walk over nested data, for all that looks for secrets or replaces them.
local tables = require("moonherd.base.tables")

local M = {}

---A visitor gives this to leave the value out.
M.OMIT = {}

---Gives what takes the value's place. If that is nil, a container is walked and anything else
---stays; the second result is then the `state` that the container's values are visited with.
---@alias moonherd.Visitor async fun(value: any, key: any, state: any): any, any

---Secrets, Targets and other objects are single values, and are never entered.
---@param value any
---@return boolean
function M.is_container(value)
  if type(value) ~= "table" then
    return false
  end
  local meta = getmetatable(value)
  return not (meta and (meta.__index or meta.__data))
end

---@param value any
---@param visit moonherd.Visitor
---@param key any
---@param state any
---@return any copy
local function map(value, visit, key, state)
  local replacement, inner_state = visit(value, key, state)
  if rawequal(replacement, M.OMIT) then
    return nil
  elseif replacement ~= nil then
    return replacement
  end
  return M.is_container(value) and M.map_within(value, visit, inner_state) or value
end

---Copies data, asking `visit` about each value, the outermost first.
---@param value any
---@param visit moonherd.Visitor
---@param state any
---@return any copy
function M.map(value, visit, state)
  return map(value, visit, nil, state)
end

---As `map`, without asking about the container itself.
---@param container table
---@param visit moonherd.Visitor
---@param state any
---@return table copy
function M.map_within(container, visit, state)
  return tables.convert(container, function(value, key)
    return map(value, visit, key, state)
  end)
end

---@param container table
---@param test fun(value: any, key: any): any
---@param seen table<table, true>
---@return boolean
local function any_within(container, test, seen)
  seen[container] = true
  for key, value in next, container do
    if test(value, key) then
      return true
    elseif M.is_container(value) and not seen[value] and any_within(value, test, seen) then
      return true
    end
  end
  return false
end

---Tries the value and all within it, until one passes. Data that holds itself is no obstacle.
---@param value any
---@param test fun(value: any, key: any): any
---@return boolean found
function M.any(value, test)
  if test(value, nil) then
    return true
  end
  return M.is_container(value) and any_within(value, test, {})
end

return M

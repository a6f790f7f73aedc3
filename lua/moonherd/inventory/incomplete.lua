---Maps of which some values cannot be had. Reading one of those raises, and so does any use of the
---whole map, so that a missing value is never taken for an unset one.
local tables = require("moonherd.base.tables")

local M = {}

local Incomplete = {}

---@type table<table, table<string, moonherd.Error>>
local failures_of = setmetatable({}, { __mode = "k" })

---@param known table
---@param failures table<string, moonherd.Error> By key.
---@return table known It stays a plain table if there are no failures.
function M.new(known, failures)
  if next(failures) == nil then
    return known
  end
  failures_of[known] = failures
  return setmetatable(known, Incomplete)
end

---@param map table
---@return table<string, moonherd.Error> failures By key.
function M.failures(map)
  return failures_of[map] or {}
end

---@param map table
---@return table known A plain table of the values that can be had.
function M.known(map)
  if not failures_of[map] then
    return map
  end
  local known = {}
  for key, value in next, map do
    known[key] = value
  end
  return known
end

---Raises if the value at `key` cannot be had.
---@param map table
---@param key any
function M.check(map, key)
  local failure = failures_of[map] and failures_of[map][key]
  if failure then
    error(failure)
  end
end

---@param weak table
---@param strong table?
---@return table merged
function M.merge(weak, strong)
  strong = strong or {}
  local known = tables.merge(M.known(weak), M.known(strong))
  local failures = tables.merge(M.failures(weak), M.failures(strong))
  for key in pairs(failures) do
    known[key] = rawget(strong, key)
    if known[key] ~= nil then
      failures[key] = nil
    end
  end
  return M.new(known, failures)
end

---@param map table
local function refuse_whole(map)
  M.check(map, tables.sorted_keys(failures_of[map])[1])
end

Incomplete.__index = M.check
Incomplete.__pairs = refuse_whole
Incomplete.__data = refuse_whole

return M

---A stack's data as JSON, with nothing lost and every secret encrypted.
---
---A secret is `{"$secret": sealed}`, bytes that are not text are `{"$bytes": base64}`, and a table
---that no JSON object can stand for is `{"$pairs": [[key, value]]}`. An `env_vars`, and a parameter
---or output with a name such as "password", often hold a secret that nobody marked. They are
---`{"$private": sealed}`, and are read back as plain data.
local errors = require("moonherd.base.errors")
local hash = require("moonherd.core.hash")
local json = require("moonherd.core.json")
local redact = require("moonherd.base.redact")
local sensitive = require("moonherd.base.sensitive")
local stores = require("moonherd.store")
local tables = require("moonherd.base.tables")

local M = {}

---@param map table
---@return boolean
local function is_object(map)
  for key in pairs(map) do
    if type(key) ~= "string" or key:find("^%$") or not stores.is_text(key) then
      return false
    end
  end
  return true
end

---Raises unless the value is plain data, which may hold secrets.
---@param value any
function M.check(value)
  value = sensitive.unwrap(value)
  local meta = type(value) ~= "string" and getmetatable(value)
  if type(value) == "function" or meta and meta.__name and meta.__index then
    errors.misuse("a stack keeps only plain data, not a %s", meta and meta.__name or "function")
  end
  for _, item in pairs(type(value) == "table" and value or {}) do
    M.check(item)
  end
end

---@param key any
---@param value any
---@param by_name boolean?
---@return boolean
local function is_private(key, value, by_name)
  local may_be = by_name and (type(value) == "string" or tables.is_plain(value))
  return key == "env_vars" or may_be and redact.is_secret_name(key) or false
end

---@async
---@param store moonherd.Store
---@param value any
---@param by_name boolean? It is within parameters or outputs.
---@return any data
function M.pack(store, value, by_name)
  local kind, meta = type(value), getmetatable(value)
  if kind == "string" then
    return stores.is_text(value) and value or { ["$bytes"] = hash.base64_encode(value) }
  elseif sensitive.is(value) then
    return { ["$secret"] = store:secrets():seal(M.encode(store, value:unwrap())) }
  elseif kind ~= "table" then
    return value
  end
  local packed, as_it_is = {}, tables.is_list(value) or is_object(value)
  for key, item in pairs(value) do
    if as_it_is and is_private(key, item, by_name) then
      packed[key] = { ["$private"] = store:secrets():seal(M.encode(store, item)) }
    elseif as_it_is then
      packed[key] = M.pack(store, item, by_name or key == "parameters" or key == "outputs")
    else
      packed[#packed + 1] = { M.pack(store, key), M.pack(store, item) }
    end
  end
  return as_it_is and setmetatable(packed, meta) or { ["$pairs"] = packed }
end

---@async
---@param store moonherd.Store
---@param data any It is changed in place.
---@return any value
function M.unpack(store, data)
  if type(data) ~= "table" then
    return data
  elseif data["$bytes"] then
    return hash.base64_decode(data["$bytes"])
  elseif data["$secret"] then
    return sensitive.new(M.decode(store, store:secrets():open(data["$secret"])))
  elseif data["$private"] then
    return M.decode(store, store:secrets():open(data["$private"]))
  elseif data["$pairs"] then
    local map = {}
    for _, pair in ipairs(M.unpack(store, data["$pairs"])) do
      map[pair[1]] = pair[2]
    end
    return map
  end
  for key, item in pairs(data) do
    data[key] = M.unpack(store, item)
  end
  return data
end

---@async
---@param store moonherd.Store
---@param value any
---@return string
function M.encode(store, value)
  return json.encode(M.pack(store, value))
end

---@async
---@param store moonherd.Store
---@param text string
---@return any
function M.decode(store, text)
  local data, why = json.decode(text)
  if data == nil then
    errors.raise("moonherd/store-error", "A stack's state is damaged: " .. why)
  end
  return text:find('"$', 1, true) and M.unpack(store, data) or data
end

return M

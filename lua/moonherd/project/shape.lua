---Reads the settings of a file by the kinds of `schema/options.lua`, and says on which line one is wrong.
local data = require("moonherd.project.data")
local files = require("moonherd.base.files")
local json = require("moonherd.core.json")
local options = require("moonherd.schema.options")
local sensitive = require("moonherd.secrets.sensitive")
local suggest = require("moonherd.base.suggest")
local tables = require("moonherd.base.tables")

local M = {}

---The forms that a value may take. With none of them given, it may be anything.
---@class moonherd.Shape
---@field scalar ("text"|"secret"|"path"|"boolean"|"port"|"count"|"positive"|"seconds")?
---@field one_of string[]? The texts allowed.
---@field items moonherd.Shape? It may be a list of these.
---@field keys table<string, moonherd.Shape>? It may be a map with these keys.
---@field values moonherd.Shape? It may be a map with any keys; this is for those not in `keys`.
---@field default any

local NUMERIC = tables.set({ "port", "count", "positive", "seconds" })

---Each reads the text as it was written, so `010` is never octal, nor `no` false where a name is due.
---@type table<string, moonherd.Kind>
local SCALARS = {
  text = options.readable("text", options.text.accepts, tostring),
  secret = options.readable("text", options.text.accepts, sensitive.new),
  path = options.readable("a path", options.text.accepts, files.absolute),
  boolean = options.boolean,
  port = options.port,
  count = options.count,
  positive = options.positive,
  seconds = options.seconds,
}

---@param shape moonherd.Shape
---@return string
local function describe(shape)
  local forms = { shape.scalar and SCALARS[shape.scalar].name }
  if shape.one_of then
    forms[1] = "one of " .. table.concat(shape.one_of, ", ")
  end
  forms[#forms + 1] = shape.items and "a list"
  forms[#forms + 1] = (shape.keys or shape.values) and "a map"
  return table.concat(forms, " or ")
end

---@param sources moonherd.Sources
---@param shape moonherd.Shape
---@param container table
---@param key any
---@param label string
---@return any checked
local function check_scalar(sources, shape, container, key, label)
  local given = container[key]
  local needs_no_spelling = shape.scalar == "boolean" and type(given) == "boolean"
    or NUMERIC[shape.scalar] and type(given) == "number" and not sources.has_leading_zeros
  local text = needs_no_spelling and tostring(given)
    or shape.scalar and sources:text(container, key)
  local value = text and SCALARS[shape.scalar].read(text, sources.directory)
  if value ~= nil and (not shape.one_of or tables.set(shape.one_of)[value]) then
    return value
  end
  local shown = text and not sensitive.is(given)
  local found = shown and ("'%s'"):format(text) or data.kind(given)
  local hint = shown and shape.one_of and suggest.hint(text, shape.one_of) or ""
  return sources:fail(
    container,
    key,
    "%s must be %s, not %s.%s",
    label,
    describe(shape),
    found,
    hint
  )
end

---Gives a checked copy of `container[key]`. A wrong value raises; an unknown key warns and is left
---out. Plugin references pass, to be checked once they are resolved.
---@param sources moonherd.Sources
---@param shape moonherd.Shape
---@param container table
---@param key any
---@param label string What messages call the value. The keys of "" are called by their own names.
---@return any checked
function M.check(sources, shape, container, key, label)
  local value = container[key]
  local may_be_map = shape.keys or shape.values
  if data.is_reference(value) or not (shape.scalar or shape.items or may_be_map) then
    return value
  elseif shape.items and data.is_list(value) then
    local list = json.array()
    for i = 1, #value do
      list[i] = M.check(sources, shape.items, value, i, "each item of " .. label)
    end
    return list
  elseif not (may_be_map and (data.is_map(value) or data.is_list(value) and #value == 0)) then
    return check_scalar(sources, shape, container, key, label)
  end
  return M.check_map(sources, shape, value, label)
end

---As `check`, for a value that is known to be a map.
---@param sources moonherd.Sources
---@param shape moonherd.Shape
---@param value table
---@param label string
---@return table checked
function M.check_map(sources, shape, value, label)
  local map = {}
  for name in pairs(value) do
    local inner = shape.keys and shape.keys[name] or shape.values
    local path = label == "" and tostring(name) or ("%s.%s"):format(label, name)
    if inner then
      map[name] = M.check(sources, inner, value, name, path)
    else
      sources:warn(value, name, "Unknown option '%s'.%s", path, suggest.hint(name, shape.keys))
    end
  end
  return map
end

---@param shape moonherd.Shape
---@param map table Gets the default of each key that it lacks.
---@return table map
function M.fill_defaults(shape, map)
  for name, inner in pairs(shape.keys) do
    if map[name] == nil then
      map[name] = inner.default
    end
  end
  return map
end

return M

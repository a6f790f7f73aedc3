---`Integer($text)` and its like, which the parser turns into calls of `new`.
local errors = require("moonherd.base.errors")
local grammar = require("moonherd.schema.types.grammar")
local json = require("moonherd.core.json")
local sensitive = require("moonherd.secrets.sensitive")
local tables = require("moonherd.base.tables")
local text = require("moonherd.base.text")
local values = require("moonherd.plan.puppet.values")

local BOOLEANS = { ["true"] = true, yes = true, y = true, ["false"] = false, no = false, n = false }

---Each gives nil for what it cannot convert.
---@type table<string, fun(value: any, option: any): any>
local to = { Sensitive = sensitive.new }

function to.Numeric(value)
  if type(value) == "string" then
    return grammar.to_number(text.trim(value))
  elseif type(value) == "boolean" then
    return value and 1 or 0
  end
  return math.type(value) and value
end

function to.Integer(value, radix)
  if type(value) == "string" and math.type(radix) == "integer" and radix >= 2 and radix <= 16 then
    return #value <= 64 / math.log(radix, 2) - 1 and tonumber(value, radix) or nil
  end
  local number = to.Numeric(value)
  if type(value) == "string" and math.type(number) == "float" then
    return nil
  end
  return number and math.tointeger((math.modf(number)))
end

function to.Float(value)
  local number = to.Numeric(value)
  return number and number + 0.0
end

function to.Boolean(value)
  if type(value) == "string" then
    return BOOLEANS[value:lower()]
  end
  local number = to.Numeric(value)
  return number and number ~= 0
end

---@param value any
---@return string text As `values.text`, but as it would be written in an expression.
local function written(value)
  local kind = values.kind(value)
  if kind == "Array" then
    return "[" .. table.concat(tables.map(value, written), ", ") .. "]"
  elseif kind == "Hash" then
    local entries = tables.map(values.pairs(value), function(pair)
      return written(pair[1]) .. " => " .. written(pair[2])
    end)
    return "{" .. table.concat(entries, ", ") .. "}"
  elseif kind == "String" then
    return "'" .. value:gsub("['\\]", "\\%0") .. "'"
  end
  return kind == "Undef" and "undef" or values.text(value)
end

function to.String(value, format)
  if format then
    return require("moonherd.plan.puppet.functions.text").sprintf.run(values.text(format), value)
  end
  local is_collection = values.kind(value) == "Array" or values.kind(value) == "Hash"
  return values.keeping_secrets(is_collection and written or values.text, { value })
end

function to.Array(value, wrap)
  if wrap == true and not values.is_array(value) then
    return json.array({ value })
  end
  local items = values.items(value)
  return values.is_array(items) and items or nil
end

function to.Hash(value)
  if values.kind(value) ~= "Array" then
    return value
  end
  local entries = tables.filter(value, function(item)
    return values.is_array(item) and #item == 2
  end)
  if #entries < #value then
    entries = {}
    for i = 1, #value, 2 do
      entries[#entries + 1] = { value[i], value[i + 1] }
    end
  end
  return (#entries == #value or #value % 2 == 0) and values.hash(entries) or nil
end

function to.Regexp(value)
  return type(value) == "string" and values.regexp(value) or nil
end

local new = { "Type", "Any", "*Any" }

function new.run(wanted, value, ...)
  if wanted.name == "Error" and type(value) == "string" then
    local kind, details, issue_code = ...
    return errors.new(kind or "bolt/error", value, tables.merge(details), issue_code)
  elseif not to[wanted.name] then
    errors.misuse("nothing can be converted to %s", wanted)
  end
  local converted = to[wanted.name](value, ...)
  if converted == nil or not wanted:check(converted) then
    errors.misuse("the %s cannot be converted to %s", values.kind(value), wanted)
  end
  return converted
end

return { new = new }

---Checks one step as the user wrote it, and tells its kind.
local Host = require("moonherd.play.host")
local errors = require("moonherd.base.errors")
local options = require("moonherd.base.options")
local resources = require("moonherd.resource")
local schema = require("moonherd.play.schema")
local sensitive = require("moonherd.base.sensitive")
local tables = require("moonherd.base.tables")

local WORDS = options.list_of(options.word)
local RESOURCES = options.list_of(options.kind("a resource", resources.is))

---@param body any
---@return ("command"|"resources"|"function")? kind
---@return string? name
local function classify(body)
  local plain = sensitive.unwrap(body)
  if type(body) == "function" then
    local info = debug.getinfo(body, "S")
    return "function", ("function at %s:%d"):format(info.source:match("[^/@]*$"), info.linedefined)
  elseif resources.is(body) then
    return "resources", tostring(body)
  elseif type(plain) == "string" then
    return "command", tostring(body)
  elseif RESOURCES.accepts(plain) and plain[1] then
    return "resources", ("%s and %d more"):format(body[1], #body - 1)
  elseif WORDS.accepts(plain) and plain[1] then
    return "command",
      sensitive.is(body) and tostring(body) or table.concat(tables.map(body, tostring), " ")
  end
end

---@param item any
---@param keys moonherd.Schema
---@param place string
---@return table spec Checked, with `kind`, `body` and `name`.
return function(item, keys, place)
  local bare = type(item) ~= "table" or getmetatable(item)
  local spec = bare and {} or tables.merge(item)
  local body = bare and item or spec[1]
  if spec[2] ~= nil then
    errors.misuse(
      "%s: a step does one thing. A list of words or resources goes in braces of its own",
      place
    )
  end
  spec[1] = nil
  place = type(spec.name) == "string" and ("%s '%s'"):format(place, spec.name) or place
  options.check(place, spec, keys)
  options.check(place .. ", retry", spec.retry, schema.RETRY)
  local kind, name = classify(body)
  if not kind then
    errors.misuse("%s: a step needs a command, a resource or a function as its first item", place)
  elseif spec.register and Host.RESERVED[spec.register] then
    errors.misuse(
      "%s: ctx.%s has a meaning already, so register another name",
      place,
      spec.register
    )
  end
  for key in pairs(kind ~= "command" and schema.COMMAND or {}) do
    if spec[key] ~= nil then
      errors.misuse("%s: '%s' is only for commands", place, key)
    end
  end
  if kind == "command" then
    sensitive.reveal({ body, spec.stdin })
  end
  return tables.merge({ name = name }, spec, { kind = kind, body = body })
end

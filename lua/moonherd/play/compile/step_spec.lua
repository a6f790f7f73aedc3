---Checks one step as the user wrote it, and tells its kind.
local Host = require("moonherd.play.run.host")
local applying = require("moonherd.resource.action")
local errors = require("moonherd.base.errors")
local from_ansible = require("moonherd.play.compile.from_ansible")
local options = require("moonherd.schema.options")
local schema = require("moonherd.play.compile.schema")
local sensitive = require("moonherd.secrets.sensitive")
local tables = require("moonherd.base.tables")

local WORDS = options.list_of(options.word)
local FOR_COMMANDS = tables.extend(tables.sorted_keys(schema.COMMAND), { "cwd" })
local NOT_FOR_FUNCTIONS = { "env_vars", "sensitive" }

---@param body any Resources are in one flat list.
---@return ("command"|"resources"|"function")? kind
---@return string? name
local function classify(body)
  local plain = sensitive.unwrap(body)
  if type(body) == "function" then
    local info = debug.getinfo(body, "S")
    return "function", ("function at %s:%d"):format(info.source:match("[^/@]*$"), info.linedefined)
  elseif applying.holds_resources(body) then
    return "resources", tostring(body[1]) .. (body[2] and (" and %d more"):format(#body - 1) or "")
  elseif type(plain) == "string" then
    return "command", tostring(body)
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
  if applying.holds_resources(item) then
    body = applying.list(bare and item or table.move(item, 1, #item, 1, {}), place)
  elseif spec[2] ~= nil then
    errors.misuse("%s: a step does one thing. A list of words goes in braces of its own", place)
  end
  table.move({}, 1, #spec, 1, spec)
  place = type(spec.name) == "string" and ("%s '%s'"):format(place, spec.name) or place
  from_ansible(place, spec)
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
  for _, key in ipairs(kind == "function" and NOT_FOR_FUNCTIONS or {}) do
    if spec[key] ~= nil then
      errors.misuse("%s: a function gives '%s' to the actions that it calls", place, key)
    end
  end
  for _, key in ipairs(kind ~= "command" and FOR_COMMANDS or {}) do
    if spec[key] ~= nil then
      errors.misuse("%s: '%s' is only for commands", place, key)
    end
  end
  if kind == "command" then
    sensitive.reveal({ body, spec.stdin })
  end
  return tables.merge({ name = name }, spec, { kind = kind, body = body })
end

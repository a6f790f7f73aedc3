---Reads one step as the user wrote it: checks it, and tells what it does and where it is written.
local call_at = require("moonherd.plan.call_at")
local errors = require("moonherd.base.errors")
local from_ansible = require("moonherd.play.compile.from_ansible")
local options = require("moonherd.schema.options")
local resource_action = require("moonherd.resource.action")
local schema = require("moonherd.play.compile.schema")
local scopes = require("moonherd.play.compile.scope")
local sensitive = require("moonherd.secrets.sensitive")
local tables = require("moonherd.base.tables")

local M = {}

---What a step does, wherever in a play it stands.
---@class (exact) moonherd.PlayWork
---@field kind "command"|"resources"|"function"|"flush" The last is our own, and opens each flush.
---@field body any The command, a flat list of resources, or the function.
---@field name string
---@field spec moonherd.StepSpec Its keys, without the body.
---@field file string
---@field line integer

local WORDS = options.list_of(options.word)
local FOR_COMMANDS = tables.extend(tables.sorted_keys(schema.COMMAND), { "cwd" })
local NOT_FOR_FUNCTIONS = { "env_vars", "sensitive" }

---@param body any
---@return ("command"|"resources"|"function")? kind
---@return string? name For a step that is given none.
local function classify(body)
  local plain = sensitive.unwrap(body)
  if type(body) == "function" then
    local info = debug.getinfo(body, "S")
    return "function", ("function at %s:%d"):format(info.source:match("[^/@]*$"), info.linedefined)
  elseif resource_action.holds_resources(body) then
    return "resources", tostring(body[1]) .. (body[2] and (" and %d more"):format(#body - 1) or "")
  elseif type(plain) == "string" then
    return "command", tostring(body)
  elseif WORDS.accepts(plain) and plain[1] then
    return "command",
      sensitive.is(body) and tostring(body) or table.concat(tables.map(body, tostring), " ")
  end
end

---@param work moonherd.PlayWork
---@param keys moonherd.Schema
---@param path string
local function check(work, keys, path)
  local spec = work.spec
  from_ansible(path, spec)
  options.check(path, spec, keys)
  options.check(path .. ", retry", spec.retry, schema.RETRY)
  if not work.kind then
    errors.misuse("%s: a step needs a command, a resource or a function as its first item", path)
  elseif schema.CONTEXT_NAMES[spec.register] then
    errors.misuse("%s: ctx.%s has a meaning already, so register another name", path, spec.register)
  end
  for _, key in ipairs(work.kind == "function" and NOT_FOR_FUNCTIONS or {}) do
    if spec[key] ~= nil then
      errors.misuse("%s: a function cannot take '%s'. Give it to the actions inside", path, key)
    end
  end
  for _, key in ipairs(work.kind ~= "command" and FOR_COMMANDS or {}) do
    if spec[key] ~= nil then
      errors.misuse("%s: '%s' is only for commands", path, key)
    end
  end
end

---Calls `fn` as if from the step's own line, so that errors and Results name that.
---@async
---@param work moonherd.PlayWork
---@param fn function
---@param ... any
---@return any value
function M.call_at(work, fn, ...)
  return call_at(work.file, work.line)(fn, ...)
end

---@param item any
---@param keys moonherd.Schema Those that it may have.
---@param scope moonherd.PlayScope
---@param path string Such as "play: tasks[2]", for messages.
---@return moonherd.PlayWork
function M.read(item, keys, scope, path)
  local is_bare = type(item) ~= "table" or getmetatable(item)
  local spec = is_bare and {} or tables.merge(item)
  local body = is_bare and item or spec[1]
  if resource_action.holds_resources(item) then
    body = resource_action.list(is_bare and item or table.move(item, 1, #item, 1, {}), path)
  elseif spec[2] ~= nil then
    errors.misuse("%s: a step does one thing. A list of words goes in braces of its own", path)
  end
  table.move({}, 1, #spec, 1, spec) -- Clears the body out of it.

  local kind, name = classify(body)
  local work = { kind = kind, body = body, name = spec.name or name, spec = spec }
  work.file, work.line = scopes.origin(kind == "resources" and body[1] or body, scope)
  if type(spec.name) == "string" then
    path = ("%s '%s'"):format(path, spec.name)
  end
  M.call_at(work, check, work, keys, path)
  if kind == "command" then
    sensitive.reveal({ body, spec.stdin }) -- Opening its secrets has them masked from now on.
  end
  return work
end

return M

---Reads and checks a task's JSON file.
local errors = require("moonherd.base.errors")
local files = require("moonherd.base.files")
local json = require("moonherd.core.json")
local options = require("moonherd.schema.options")
local suggest = require("moonherd.base.suggest")
local tables = require("moonherd.base.tables")

local M = {}

---@alias moonherd.InputMethod "stdin"|"environment"|"both"|"powershell"

---@class moonherd.TaskParameter
---@field type string?
---@field description string?
---@field default any
---@field sensitive boolean?

---@class moonherd.TaskMetadata
---@field description string?
---@field parameters table<string, moonherd.TaskParameter>?
---@field input_method moonherd.InputMethod?
---@field implementations table[]?
---@field files string[]?
---@field supports_noop boolean?
---@field remote boolean?
---@field ["private"] boolean?

local object = options.kind("an object", function(value)
  return type(value) == "table" and not json.is_array(value)
end)
local names = options.list_of(options.string)
local input_method = options.one_of("stdin", "environment", "both", "powershell")

local TASK = {
  description = options.string,
  parameters = object,
  input_method = input_method,
  implementations = options.list_of(object),
  files = names,
  supports_noop = options.boolean,
  remote = options.boolean,
  private = options.boolean,
  puppet_task_version = options.any,
  extensions = options.any,
  identifiers = options.any,
  ["$schema"] = options.any,
}

local PARAMETER = {
  type = options.string,
  description = options.string,
  default = options.any,
  sensitive = options.boolean,
}

local IMPLEMENTATION = {
  name = options.string,
  requirements = names,
  input_method = input_method,
  files = names,
  remote = options.boolean,
}

---Raises one of the errors of loading a task.
---@param kind string After "puppet.tasks/".
---@param path string The file or directory at fault.
---@param format string
---@param ... any
function M.refuse(kind, path, format, ...)
  errors.raise(
    "puppet.tasks/" .. kind,
    ("%s: %s"):format(path, format:format(...)),
    { path = path }
  )
end

---@param path string
---@return table
local function decode(path)
  local readable, content = pcall(files.read_text, path)
  if not readable then
    M.refuse("unreadable-metadata", path, "%s", errors.from(content).msg)
  end
  if not content:find("%S") then
    return {}
  end
  -- With no name a key may repeat and the last one counts, as published modules expect.
  local value, _, line, cause = json.decode(content)
  if value == nil then
    local msg = ("%s:%s: %s"):format(path, line, cause)
    errors.raise("puppet.tasks/unparseable-metadata", msg, { path = path })
  elseif not object.accepts(value) then
    M.refuse("invalid-metadata", path, "a task's metadata must be a JSON object")
  end
  return value
end

---@param path string
---@return moonherd.TaskMetadata metadata Without the keys that are null.
---@return string[] warnings About keys that mean nothing, such as a misspelt "sensitive".
function M.read(path)
  local metadata = decode(path)
  local warnings = {}

  local function check(value, schema, where)
    for _, key in ipairs(tables.sorted_keys(value)) do
      if value[key] == json.null then
        value[key] = nil
      elseif not schema[key] then
        local warning = "%s: the key '%s'%s is unknown, and ignored.%s"
        warnings[#warnings + 1] = warning:format(path, key, where, suggest.hint(key, schema))
      elseif not schema[key].accepts(value[key]) then
        M.refuse("invalid-metadata", path, "'%s'%s must be %s", key, where, schema[key].name)
      end
    end
  end

  check(metadata, TASK, "")
  for name, parameter in pairs(metadata.parameters or {}) do
    if not object.accepts(parameter) then
      M.refuse("invalid-metadata", path, "the parameter '%s' must be an object", name)
    end
    check(parameter, PARAMETER, (" of the parameter '%s'"):format(name))
  end
  for i, implementation in ipairs(metadata.implementations or {}) do
    check(implementation, IMPLEMENTATION, (" of implementation %d"):format(i))
    if not implementation.name then
      M.refuse("invalid-metadata", path, "implementation %d has no name", i)
    end
  end
  return metadata, warnings
end

return M

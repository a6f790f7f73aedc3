---Fills in and checks a task's parameters.
local errors = require("moonherd.base.errors")
local json = require("moonherd.core.json")
local metadata = require("moonherd.executor.actions.task.metadata")
local secret_names = require("moonherd.secrets.names")
local sensitive = require("moonherd.secrets.sensitive")
local suggest = require("moonherd.base.suggest")
local tables = require("moonherd.base.tables")
local types = require("moonherd.schema.types")

local M = {}

local DATA = types.parse("Data")

---@type table<moonherd.TaskParameter, moonherd.Type>
local parsed = setmetatable({}, { __mode = "k" })

---@param runtime moonherd.Runtime
---@param task moonherd.Task
---@param name string
---@return moonherd.Type? type nil if the parameter has none.
local function type_of(runtime, task, name)
  local parameter = task.parameters and task.parameters[name]
  if parameter and parameter.type and not parsed[parameter] then
    local ok, result = pcall(types.parse, parameter.type, function(alias)
      return runtime.modules:find_type_alias(alias)
    end)
    if not ok then
      local why = errors.from(result).msg
      metadata.refuse("invalid-metadata", task.metadata_path, "the type of '%s': %s", name, why)
    end
    parsed[parameter] = result
  end
  return parsed[parameter]
end

---@param runtime moonherd.Runtime
---@param task moonherd.Task
---@param texts table<string, string> From `name=value` arguments.
---@return table<string, any>
function M.from_cli(runtime, task, texts)
  local values = {}
  for name, text in pairs(texts) do
    values[name] = types.from_cli(text, type_of(runtime, task, name))
  end
  return values
end

---@param runtime moonherd.Runtime
---@param task moonherd.Task
---@param values table<string, any>
---@return string[] problems
local function problems_of(runtime, task, values)
  local problems = {}
  local declared = task.parameters
  for _, name in ipairs(tables.sorted_keys(tables.merge(declared, values))) do
    local wanted = type_of(runtime, task, name)
    local value = values[name]
    local problem
    if declared and not declared[name] then
      local hint = suggest.hint(name, declared)
      problem = ("has no parameter named '%s'%s"):format(name, hint ~= "" and "." .. hint or "")
    elseif value ~= nil then
      local fits, why = DATA:check(sensitive.reveal(value))
      if fits and wanted then
        fits, why = wanted:check(value)
      end
      problem = not fits and ("parameter '%s' %s"):format(name, why) or nil
    elseif wanted and not wanted:check(json.null) then
      problem = ("expects a value for parameter '%s'"):format(name)
    end
    problems[#problems + 1] = problem
  end
  return problems
end

---@param runtime moonherd.Runtime
---@param task moonherd.Task
---@param given table<string, any>
---@return table<string, any> values With defaults, and with the sensitive ones wrapped.
function M.prepare(runtime, task, given)
  local values = tables.merge(given)
  for name, parameter in pairs(task.parameters or {}) do
    if parameter.default ~= nil and (values[name] == nil or values[name] == json.null) then
      values[name] = parameter.default
    end
    if parameter.sensitive and values[name] ~= nil then
      values[name] = sensitive.new(values[name])
    end
  end
  secret_names.remember(values)
  local problems = problems_of(runtime, task, values)
  if problems[1] then
    errors.misuse("Task %s:\n %s", task.name, table.concat(problems, "\n "))
  end
  return values
end

---Refuses what is no table of parameters at all.
---@param verb string
---@param given any
---@return table<string, any> given
function M.expect_table(verb, given)
  if type(given) ~= "table" or sensitive.is(given) then
    errors.misuse("%s: the parameters must be a table of names and values", verb)
  end
  for name in pairs(given) do
    if type(name) ~= "string" then
      errors.misuse("%s: the parameters must have names, not the key %s", verb, tostring(name))
    elseif name:find("^_") then
      local advice = "options go in the last table, without the underscore"
      errors.misuse("%s: '%s' cannot be a parameter; %s", verb, name, advice)
    end
  end
  return given
end

return M

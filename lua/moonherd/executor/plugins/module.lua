---A module with a `bolt_plugin.json` is a plugin whose hooks are its tasks.
local catalog = require("moonherd.inventory.plugins.catalog")
local data = require("moonherd.project.data")
local errors = require("moonherd.base.errors")
local files = require("moonherd.base.files")
local loader = require("moonherd.executor.actions.task.loader")
local suggest = require("moonherd.base.suggest")
local support = require("moonherd.inventory.plugins.support")
local tables = require("moonherd.base.tables")
local task_plugin = require("moonherd.executor.plugins.task")

local M = {}

local VALIDATE = "validate_resolve_reference"

---@param runtime moonherd.Runtime
---@param name string
---@param file string
---@return table<string, moonherd.Task> tasks By hook.
local function find_hooks(runtime, name, file)
  local declared = support.decode(files.read_text(file), file)
  local found = {}
  if not data.is_map(declared) or declared.config then
    support.fail("%s must be an object without 'config'; tasks declare the settings", file)
  end
  for _, hook in ipairs(tables.extend({ VALIDATE }, catalog.HOOKS)) do
    local named = data.dig(declared, ("hooks.%s.task"):format(hook))
    local loaded, task = pcall(loader.load, runtime, named or name .. "::" .. hook)
    if not loaded and (named or errors.from(task).kind ~= "bolt/unknown-task") then
      error(task)
    end
    found[hook] = loaded and task or nil
  end
  return found
end

---@param runtime moonherd.Runtime
---@param name string
---@param file string Its `bolt_plugin.json`.
---@return moonherd.BuiltInPlugin
function M.load(runtime, name, file)
  local hooks = find_hooks(runtime, name, file)
  local declared = {}
  local settings = (runtime.project.settings.plugins or {})[name] or {}
  for _, task in pairs(hooks) do
    declared = tables.merge(declared, task.parameters or settings)
  end
  for key in pairs(data.is_reference(settings) and {} or settings) do
    if not declared[key] then
      support.fail("none of its tasks takes the setting '%s'.%s", key, suggest.hint(key, declared))
    end
  end

  ---The project's settings serve all the hooks, so each gets those that it declares.
  local function parameters_of(task, arguments, given)
    local parameters = {}
    for key, value in pairs(arguments) do
      if given[key] ~= nil or not task.parameters or task.parameters[key] then
        parameters[key] = value
      end
    end
    return parameters
  end

  ---@type table<string, any>
  local plugin = { cacheable = true, secret = hooks.secret_decrypt ~= nil }
  for _, hook in ipairs(catalog.HOOKS) do
    local task = hooks[hook]
    local validator = hook == "resolve_reference" and hooks[VALIDATE]
    ---@async
    plugin[hook] = task
      and function(_, arguments, given)
        if validator then
          task_plugin.run(runtime, validator.name, parameters_of(validator, arguments, given))
        end
        return task_plugin.value(runtime, task.name, parameters_of(task, arguments, given))
      end
  end
  return plugin
end

return M

---Instances on throw-away projects, for the specs of inventories and plugins.
local files = require("tests.support.files")
local herd = require("moonherd")
local uv = require("luv")

local M = {}

local instances, variables = {}, {}

---`tree` is the project's files, or the text of its inventory. Gives the instance, the project's
---directory, and a list that gets its warnings.
function M.open(tree, config)
  local directory =
    files.directory(type(tree) == "string" and { ["inventory.yaml"] = tree } or tree)
  config = config or {}
  config.project = directory
  config.inventory = config.file and directory .. "/" .. config.file or config.inventory
  config.file = nil
  local instance, warnings = herd.new(config), {}
  instance.subscribe(function(event)
    warnings[#warnings + 1] = event.level == "warn" and event.message or nil
  end)
  instances[#instances + 1] = instance
  return instance, directory, warnings
end

---Sets an environment variable until `reset`.
function M.setenv(name, value)
  variables[name] = variables[name] or { os.getenv(name) }
  uv.os_setenv(name, value)
end

function M.reset()
  for name, before in pairs(variables) do
    assert(before[1] and uv.os_setenv(name, before[1]) or uv.os_unsetenv(name))
  end
  for _, instance in ipairs(instances) do
    instance.close()
  end
  instances, variables = {}, {}
end

---The names that a spec chooses, between spaces.
function M.names(instance, spec, opts)
  local names = {}
  for i, target in ipairs(instance.get_targets(spec, opts)) do
    names[i] = target.name
  end
  return table.concat(names, " ")
end

---Asserts that `fn` raises an Error whose text holds `expected`, and gives it.
function M.refuses(expected, fn, ...)
  local ok, err = pcall(fn, ...)
  assert(not ok, "it did not raise: " .. expected)
  assert(
    tostring(err):find(expected, 1, true),
    ("expected %q in %q"):format(expected, tostring(err))
  )
  return err
end

return M

---The value of an environment variable.
local support = require("moonherd.inventory.plugins.support")

---@type moonherd.BuiltInPlugin
local M = {
  options = { var = support.TEXT, default = {}, optional = support.BOOLEAN, json = support.BOOLEAN },
}

function M.resolve_reference(runtime, arguments, reference)
  local name = support.need(arguments, "var")
  local value = os.getenv(name)
  local default = arguments.default
  if value and arguments.json then
    return support.decode(value, "$" .. name)
  elseif value then
    return value
  elseif type(reference.default) == "number" then
    -- 012345 and 1.10 would not survive as numbers.
    local spelling = runtime.inventory.sources:text(reference, "default")
    return spelling == tostring(default) and default or spelling
  elseif default == nil and not arguments.optional then
    support.fail("the environment variable %s is not set", name)
  end
  return default
end

return M

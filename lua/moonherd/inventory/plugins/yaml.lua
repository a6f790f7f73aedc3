---What a YAML file holds.
local files = require("moonherd.base.files")
local support = require("moonherd.inventory.plugins.support")

---@type moonherd.BuiltInPlugin
local M = { options = { filepath = support.PATH } }

function M.resolve_reference(runtime, arguments)
  local path = support.need(arguments, "filepath")
  return runtime.inventory.sources:decode(files.read_text(path), path)
end

return M

---The types of resource, by name.
local errors = require("moonherd.base.errors")

local M = {}

---@type table<string, moonherd.ResourceType>
M.types = {}

---Loads the standard type of this name, if there is one. The API sets it.
---@type fun(name: string)
M.load_standard = nil

---The API sets this too.
---@type fun(definition: moonherd.ResourceType): boolean
M.is_standard = nil

---@param name string
---@return moonherd.ResourceType
function M.find(name)
  if not M.types[name] then
    M.load_standard(name)
  end
  if not M.types[name] then
    local msg = "The resource type '%s' is not defined. Require the file that defines it"
    errors.raise("moonherd/unknown-resource-type", msg:format(name), { type = name })
  end
  return M.types[name]
end

return M

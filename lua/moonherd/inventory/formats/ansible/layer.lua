---Makes a layer of a map of Ansible's variables.
local connection = require("moonherd.inventory.formats.ansible.connection")
local data = require("moonherd.project.data")
local values = require("moonherd.inventory.formats.ansible.values")
local variables = require("moonherd.inventory.formats.ansible.variables")

local M = {}

---@param sources moonherd.Sources
---@param written table
---@return moonherd.Layer
function M.new(sources, written)
  local layer = { vars = {} }
  for variable in pairs(written) do
    local value = values.read(sources, written, variable)
    local option = variables.OPTION_OF[variable]
    if option then
      layer.connection_vars = written
      layer.config = connection.add_option(layer.config, option)
      value = variables.is_secret(option) and values.conceal(value) or value
    elseif variable:find("^A") and variables.OPTION_OF[variable:lower()] then
      local msg = "%s has no effect. Did you mean '%s'?"
      sources:warn(written, variable, msg, variable, variable:lower())
    end
    layer.vars[variable] = value
  end
  layer.vars._plugin = nil -- Or the whole of them would be a reference.
  return layer
end

---Such a file could set any variable, so its hosts have none that can be trusted.
---@param err moonherd.Error
---@return moonherd.Layer layer It raises `err` at each use.
function M.unreadable(err)
  local refusal = data.deferred(function()
    values.raise(err)
  end)
  return { vars = refusal, config = refusal, connection_vars = refusal }
end

return M

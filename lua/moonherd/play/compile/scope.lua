---What blocks and roles pass on to the steps inside them.
local errors = require("moonherd.base.errors")
local schema = require("moonherd.play.compile.schema")
local tables = require("moonherd.base.tables")

local M = {}

---@class moonherd.StepScope: moonherd.StepSettings
---@field conditions (boolean|moonherd.StepFunction)[]
---@field tag_set table<string, true>
---@field once { role: table }? The use of a role that runs only once on a host.
---@field role string?
---@field depth integer
---@field in_always boolean?
---@field guarded boolean? A block around it has an `always`.
---@field added boolean? It was added while the play ran.
---@field implicit boolean? A flush that the user did not write, which no tag leaves out.

local DEPTH_MAX = 100

---@type moonherd.StepScope
M.OUTERMOST = { conditions = {}, tag_set = {}, depth = 0 }

---@param outer moonherd.StepScope
---@param spec table
---@param changes table?
---@return moonherd.StepScope
function M.inherit(outer, spec, changes)
  local scope = tables.merge(outer, changes)
  for key in pairs(schema.SETTINGS) do
    if spec[key] ~= nil then
      scope[key] = spec[key]
    end
  end
  scope.conditions = tables.extend(tables.merge(outer.conditions), { spec.when })
  scope.tag_set = tables.merge(outer.tag_set, tables.set(tables.to_list(spec.tags)))
  scope.env_vars = spec.env_vars and tables.merge(outer.env_vars, spec.env_vars) or outer.env_vars
  scope.depth = outer.depth + 1
  if scope.depth > DEPTH_MAX then
    errors.misuse("play: blocks and roles are nested more than %d deep", DEPTH_MAX)
  end
  return scope
end

return M

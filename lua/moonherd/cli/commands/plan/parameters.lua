---Reads the parameters of a plan or a stack from the command line, by their declared types.
local definition = require("moonherd.plan.definition")
local inputs = require("moonherd.cli.parse.inputs")

---@param call moonherd.Call
---@param plan moonherd.Plan|moonherd.Stack
---@return table<string, any>
return function(call, plan)
  local declared = {}
  for _, parameter in ipairs(plan.parameters) do
    declared[parameter.name] = parameter
  end
  ---@param name string
  local function type_of(name)
    return definition.type_of(call.runtime, plan, declared[name] or {})
  end
  local params = inputs.parameters(call, function(texts)
    for name, text in pairs(texts) do
      texts[name] = require("moonherd.schema.types").from_cli(text, type_of(name))
    end
    return texts
  end)
  for name, value in pairs(params) do
    if value ~= call.herd.null and (type_of(name) or {}).sensitive then
      params[name] = call.herd.sensitive(value)
    end
  end
  return params
end

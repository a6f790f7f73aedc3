---Targets from the resources in a Terraform or OpenTofu state, and the values of its outputs.
local data = require("moonherd.project.data")
local json = require("moonherd.core.json")
local regex = require("moonherd.core.regex")
local sensitive = require("moonherd.secrets.sensitive")
local states = require("moonherd.inventory.plugins.terraform_state")
local support = require("moonherd.inventory.plugins.support")
local tables = require("moonherd.base.tables")

---@type moonherd.BuiltInPlugin
local M = {
  options = {
    dir = support.PATH,
    state = support.TEXT,
    backend = { scalar = "text", one_of = { "local", "remote" } },
    executable = { scalar = "text", default = "terraform" },
    resource_type = support.TEXT,
    output = support.TEXT,
    target_mapping = { values = {} },
  },
  literal = true,
  cacheable = true,
}

function M.cache_key(arguments)
  return states.workspace(support.need(arguments, "dir"))
end

---@param template any
---@param attributes table Nested, or flat with dotted keys.
---@return any filled Without what the attributes lack.
local function fill(template, attributes)
  if type(template) == "string" then
    return data.dig({ attributes[template] or data.dig(attributes, template) }, "0")
  elseif not tables.is_plain(template) then
    return template
  end
  local list = json.is_array(template)
  local filled = {}
  for key, item in pairs(template) do
    filled[list and #filled + 1 or key] = fill(item, attributes)
  end
  return list and json.array(filled) or filled
end

---@async
---@param arguments table
---@param visit fun(label: string, attributes: table)
local function each_resource(arguments, visit)
  local wanted, why = regex.compile(arguments.resource_type)
  if not wanted then
    return support.fail("resource_type is not a regular expression: %s", why)
  end
  states.each_instance(states.read(arguments), function(address, instance)
    if wanted:find(address) then
      visit(address, states.attributes(instance))
    end
  end)
end

---@async
---@param arguments table
---@param visit fun(label: string, attributes: table)
local function each_output_item(arguments, visit)
  local items = states.output(states.read(arguments), arguments.output)
  local function take(item, key)
    if not data.is_map(item) then
      support.fail("for target_mapping, the output '%s' must hold objects", arguments.output)
    end
    visit(("output.%s.%s"):format(arguments.output, key), item)
  end
  if data.is_map(items) then
    for _, key in ipairs(json.keys(items)) do
      take(items[key], key)
    end
  else
    for i, item in ipairs(data.is_list(items) and items or { items }) do
      take(item, i - 1)
    end
  end
end

---@async
function M.resolve_reference(runtime, arguments)
  if (arguments.output == nil) == (arguments.resource_type == nil) then
    support.fail("it needs either 'resource_type' or 'output'")
  elseif arguments.output and not arguments.target_mapping then
    return states.output(states.read(arguments), arguments.output)
  end
  local mapping = support.need(arguments, "target_mapping")
  if not (mapping.name or mapping.uri) then
    support.fail("target_mapping needs a name or a uri")
  end
  local targets = json.array()
  local each = arguments.output and each_output_item or each_resource
  each(arguments, function(label, attributes)
    local target = fill(mapping, attributes)
    target.uri = sensitive.unwrap(target.uri) ~= "" and target.uri or nil
    if target.name or target.uri then
      targets[#targets + 1] = target
    else
      local msg = "Terraform's %s is left out: it has no %s"
      runtime.events:log("warn", msg:format(label, mapping.name or mapping.uri))
    end
  end)
  return targets
end

return M

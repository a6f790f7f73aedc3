---Targets from the resources in a Terraform or OpenTofu state.
local data = require("moonherd.inventory.data")
local files = require("moonherd.base.files")
local json = require("moonherd.core.json")
local program = require("moonherd.inventory.program")
local regex = require("moonherd.core.regex")
local support = require("moonherd.inventory.plugins.support")
local tables = require("moonherd.base.tables")

---@type moonherd.BuiltInPlugin
local M = {
  options = {
    dir = support.PATH,
    state = { scalar = "text", default = "terraform.tfstate" },
    backend = { scalar = "text", one_of = { "local", "remote" } },
    executable = { scalar = "text", default = "terraform" },
    resource_type = support.TEXT,
    target_mapping = { values = {} },
  },
  literal = true,
  cacheable = true,
}

---@async
---@param arguments table
---@return table state
local function read_state(arguments)
  local directory = support.need(arguments, "dir")
  local path, state = files.join(directory, arguments.state), {}
  if not files.kind(directory) then
    support.fail("there is no directory %s", directory)
  elseif arguments.backend == "remote" then
    state = support.decode(
      program.output({ arguments.executable, "state", "pull" }, directory),
      "the state"
    )
  elseif files.kind(path) then
    state = support.decode(files.to_text(files.read(path)), path)
  end
  return data.is_map(state) and state or support.fail("%s is not a Terraform state", path)
end

---@param value any
---@param path string
---@return table part Empty if the state has none there.
local function part(value, path)
  local found = data.dig(value, path) or {}
  return tables.is_plain(found) and found or support.fail("the state's %s are damaged", path)
end

---@param state table
---@param visit fun(address: string, attributes: table)
local function each_instance(state, visit)
  for _, resource in ipairs(part(state, "resources")) do
    for _, instance in ipairs(part(resource, "instances")) do
      local index, address = data.dig(instance, "index_key"), "%s.%s"
      address = (index and address .. ".%s" or address):format(resource.type, resource.name, index)
      if not data.dig(instance, "deposed") then -- It has been replaced, and is about to be destroyed.
        local flat = data.dig(instance, "attributes_flat") and not data.dig(instance, "attributes")
        visit(address, part(instance, flat and "attributes_flat" or "attributes"))
      end
    end
  end
  for _, module in ipairs(part(state, "modules")) do -- Before version 4.
    for _, address in ipairs(json.keys(part(module, "resources"))) do
      visit(address, part(module.resources[address], "primary.attributes"))
    end
  end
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
  local list, filled = json.is_array(template), {}
  for key, item in pairs(template) do
    filled[list and #filled + 1 or key] = fill(item, attributes)
  end
  return list and json.array(filled) or filled
end

---@async
function M.resolve_reference(runtime, arguments)
  local mapping = support.need(arguments, "target_mapping")
  local wanted, why = regex.compile(support.need(arguments, "resource_type"))
  if not wanted then
    return support.fail("resource_type is not a regular expression: %s", why)
  elseif not (mapping.name or mapping.uri) then
    support.fail("target_mapping needs a name or a uri")
  end
  local targets = json.array()
  each_instance(read_state(arguments), function(address, attributes)
    local target = wanted:find(address) and fill(mapping, attributes)
    if not target then
      return
    end
    target.uri = target.uri ~= "" and target.uri or nil
    if target.name or target.uri then
      targets[#targets + 1] = target
    else
      local msg = "Terraform's %s is left out: it has no %s"
      runtime.events:log("warn", msg:format(address, mapping.name or mapping.uri))
    end
  end)
  return targets
end

return M

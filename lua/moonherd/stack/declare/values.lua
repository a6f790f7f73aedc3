---What a declaration's outputs come to.
local data = require("moonherd.project.data")
local errors = require("moonherd.base.errors")
local json = require("moonherd.core.json")
local outputs = require("moonherd.stack.declare.output")
local suggest = require("moonherd.base.suggest")
local tables = require("moonherd.base.tables")

local M = {}

---The outputs of hosts, and the field of an instance that each lists.
local OF_HOSTS = { addresses = "private_address", names = "hostname", instances = false }
local OF_OTHERS = { output = true, by_host = true }

---@param definition moonherd.ResourceType
---@return boolean
function M.is_hosts(definition)
  return definition.name == "hosts"
end

---@param entry moonherd.StackEntry
---@return boolean is_slot Whether it is one host from the pool.
function M.is_slot(entry)
  return entry.type == "hosts"
end

---@param declaration moonherd.Declaration
---@param field any
function M.check_field(declaration, field)
  local definition = declaration.resource.type
  local fields = M.is_hosts(definition) and OF_HOSTS
    or tables.merge(definition.properties, OF_OTHERS)
  if fields[field] == nil and not declaration.opts.external then
    local hint = suggest.hint(field, fields)
    errors.misuse("'%s' has no output '%s'.%s", declaration.name, tostring(field), hint)
  end
end

---@param node moonherd.Node
---@param viewpoint moonherd.Viewpoint
---@return moonherd.PoolInstance
local function instance_of(node, viewpoint)
  local held = node.held or viewpoint.is_tentative and node.guess
  return held and held.instance or error(outputs.UNKNOWN)
end

---@param node moonherd.Node
---@param field string
---@return any
local function field_of(node, field)
  local found, properties = node.outputs, node.item and node.item.properties
  if node.frozen then
    properties = node.old and node.old.properties
  end
  if field == "output" or node.declaration.opts.external and found then
    local value = (found or error(outputs.UNKNOWN))[field]
    if value ~= nil or field == "output" then
      return value
    end
  elseif node.declaration.opts.external or not properties and node.known[field] == nil then
    error(outputs.UNKNOWN)
  end
  return (properties or node.known)[field]
end

---@param node moonherd.Node
---@return table
local function all_of(node)
  local record = node.frozen and node.old or node.record
  if not (record and node.outputs) then
    error(outputs.UNKNOWN)
  end
  return tables.merge(record.properties, node.outputs)
end

---Raises `UNKNOWN` if only the update can tell.
---@param declaration moonherd.Declaration
---@param field string
---@param viewpoint moonherd.Viewpoint
---@return any
function M.of(declaration, field, viewpoint)
  local nodes, name = declaration.nodes, declaration.name
  if not nodes then
    return errors.misuse(
      "an output of '%s' is used where the stack cannot see it: add 'after'",
      name
    )
  elseif M.is_hosts(declaration.resource.type) then
    return json.array(tables.map(nodes, function(node)
      local instance = instance_of(node, viewpoint)
      return instance[OF_HOSTS[field]] or instance
    end))
  elseif field == "by_host" then
    local by_host = {}
    for _, node in ipairs(nodes) do
      local all = all_of(node)
      by_host[node.host] = all
    end
    return by_host
  elseif declaration.by_place[viewpoint.place] then
    return field_of(declaration.by_place[viewpoint.place], field)
  end
  local value = nodes[1] and field_of(nodes[1], field)
  for i = 2, #nodes do
    if not data.equal(value, field_of(nodes[i], field)) then
      errors.misuse("the output '%s' of '%s' differs from host to host: use by_host", field, name)
    end
  end
  return value
end

return M

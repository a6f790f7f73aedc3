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

---@param declaration moonherd.Declaration
---@param field any
function M.check_field(declaration, field)
  local definition = declaration.resource.type
  local fields = definition.from_pool and OF_HOSTS or tables.merge(definition.properties, OF_OTHERS)
  if fields[field] == nil and not declaration.opts.external then
    local hint = suggest.hint(field, fields)
    errors.misuse("'%s' has no output '%s'.%s", declaration.name, tostring(field), hint)
  end
end

---@param node moonherd.Node
---@param viewpoint moonherd.Viewpoint
---@return moonherd.PoolInstance
local function instance_of(node, viewpoint)
  local held = node.held or viewpoint.is_tentative and node.candidate
  return held and held.instance or error(outputs.UNKNOWN)
end

---@param node moonherd.Node
---@param field string
---@return any
local function field_of(node, field)
  local is_external = node.declaration.opts.external
  if field == "output" or is_external then
    local value = (node.outputs or error(outputs.UNKNOWN))[field]
    if value ~= nil or field == "output" then
      return value
    end
  end
  local whole = node.item ---@type (moonherd.Item|moonherd.StackEntry)?
  if node.is_excluded then
    whole = node.old
  end
  if not (whole or is_external) and node.known[field] == nil then
    error(outputs.UNKNOWN)
  end
  return (whole and whole.properties or node.known)[field]
end

---@param node moonherd.Node
---@return table
local function all_of(node)
  local record = node.is_excluded and node.old or node.record
  if not (record and node.outputs) then
    error(outputs.UNKNOWN)
  end
  return tables.merge(record.properties, node.outputs)
end

---Refuses now what would otherwise stay unknown until a step fails for it.
---@param declaration moonherd.Declaration
---@param viewpoint moonherd.Viewpoint Only a resource has a place. The stack's outputs can wait.
local function expect_on_all_hosts(declaration, viewpoint)
  for _, node in ipairs(viewpoint.place and declaration.nodes or {}) do
    if node.is_left_out and not node.old then
      local msg = "%s needs an output of '%s' on %s, which is left out and does not have it yet"
      errors.raise(
        "moonherd/stack-target",
        msg:format(viewpoint.place, declaration.name, node.host)
      )
    end
  end
end

---Raises `UNKNOWN` if only the update can tell.
---@param declaration moonherd.Declaration
---@param field string
---@param viewpoint moonherd.Viewpoint
---@return any
function M.of(declaration, field, viewpoint)
  local nodes = declaration.nodes
  local name = declaration.name
  if not nodes then
    return errors.misuse(
      "the output of '%s' is needed before it has been planned: name it in 'after'",
      name
    )
  elseif declaration.resource.type.from_pool then
    return json.array(tables.map(nodes, function(node)
      local instance = instance_of(node, viewpoint)
      return instance[OF_HOSTS[field]] or instance
    end))
  elseif field == "by_host" then
    expect_on_all_hosts(declaration, viewpoint)
    local by_host = {}
    for _, node in ipairs(nodes) do
      local all = all_of(node) -- It raises first for a node that has no host yet.
      by_host[node.host] = all
    end
    return by_host
  elseif declaration.by_place[viewpoint.place] then
    return field_of(declaration.by_place[viewpoint.place], field)
  end
  expect_on_all_hosts(declaration, viewpoint)
  local value = nodes[1] and field_of(nodes[1], field)
  for i = 2, #nodes do
    if not data.equal(value, field_of(nodes[i], field)) then
      errors.misuse("the output '%s' of '%s' differs from host to host: use by_host", field, name)
    end
  end
  return value
end

return M

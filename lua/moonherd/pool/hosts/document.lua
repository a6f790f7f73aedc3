---Yorc's file of hosts, in YAML or JSON.
local Exported = require("moonherd.store.secrets.exported")
local connections = require("moonherd.pool.hosts.connection")
local database = require("moonherd.pool.database")
local definition = require("moonherd.pool.hosts.definition")
local errors = require("moonherd.base.errors")
local files = require("moonherd.base.files")
local json = require("moonherd.core.json")
local tables = require("moonherd.base.tables")
local yaml = require("moonherd.core.yaml")

local M = {}

---A scalar as it was spelt, so that the version 7.10 is not the number 7.1.
---@param node moonherd.YamlNode
---@return any
local function spelling(node)
  if node.kind ~= "scalar" then
    return node.value
  end
  return node.value == json.null and "" or node.text
end

---@param node moonherd.YamlNode
---@param convert fun(node: moonherd.YamlNode, key: string): any
---@return any map Or the value, for the check to refuse, if it is not a map.
local function map_of(node, convert)
  if node.kind ~= "mapping" then
    return node.value ~= json.null and (node.value or "") or nil
  end
  local map = {}
  for key, field in pairs(node.fields) do
    map[key] = convert(field, key)
  end
  return map
end

---@param node moonherd.YamlNode
---@param key string
---@return any
local function setting(node, key)
  local value = spelling(node)
  if node.value == json.null then
    return nil
  elseif key == "port" and type(value) == "string" then
    return value:find("^%d+%.?0*$") and math.tointeger(tonumber(value)) or value
  end
  return key == "inventory" and node.value or value
end

---@param node moonherd.YamlNode
---@param key string
---@return any
local function part(node, key)
  if key == "labels" or key == "connection" then
    return map_of(node, key == "labels" and spelling or setting)
  end
  return spelling(node)
end

---@async
---@param runtime moonherd.Runtime
---@param path string
---@return moonherd.HostDefinition[]
function M.read(runtime, path)
  local root, _, line, cause = yaml.parse(files.read_text(path), { name = path })
  local list = root and root.kind == "mapping" and root.fields.hosts
  if root and not (list and list.kind == "sequence" and #root.keys == 1) then
    -- Strictly, since to take a mistake for an empty list would empty the pool.
    line = root.line
    cause = "it must hold just 'hosts', which is a list"
  end
  if not list or cause then
    local msg = "Invalid pool file: " .. cause
    error(errors.new("moonherd/pool-invalid", msg, { file = path, line = line }))
  end
  local definitions = tables.map(list.items, function(node)
    return map_of(node, part) or {}
  end)
  definition.check(runtime, definitions, function(position, field, key)
    local node = list.items[position]
    for _, name in ipairs({ field, key }) do
      node = node.fields and node.fields[name] or node
    end
    return { file = path, line = node.key_line or node.line }
  end)
  return definitions
end

---@async
---@param runtime moonherd.Runtime
---@param definitions moonherd.HostDefinition[]
---@return moonherd.HostDefinition[] definitions With the secrets that an export brought decrypted.
function M.decrypt(runtime, definitions)
  local store = database.store(runtime)
  local exported = Exported.new(store)
  local stored = {}
  for _, row in ipairs(store:query("SELECT name, connection FROM pool_hosts")) do
    stored[row.name] = json.decode(row.connection)
  end
  ---@async
  return tables.map(definitions, function(host)
    local connection = host.connection
      and connections.import(host.connection, stored[host.name], exported)
    return tables.merge(host, { connection = connection })
  end)
end

---@async
---@param runtime moonherd.Runtime
---@param hosts moonherd.PoolHost[] As stored.
---@return { hosts: moonherd.HostDefinition[] }
function M.of(runtime, hosts)
  local exported = Exported.new(database.store(runtime))
  local order = { "name", "connection", "labels" }
  ---@async
  local list = tables.map(hosts, function(host)
    local connection = connections.conceal(host.connection, exported)
    return json.object({ name = host.name, connection = connection, labels = host.labels }, order)
  end)
  return { hosts = json.array(list) }
end

return M

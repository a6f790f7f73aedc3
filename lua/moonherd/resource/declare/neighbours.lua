---Tells a resource which paths the other resources on its host declare, if its type asks.
local declarations = require("moonherd.resource.declare.declaration")
local fiber = require("moonherd.fiber")
local sensitive = require("moonherd.secrets.sensitive")
local tables = require("moonherd.base.tables")

local M = {}

---What one resource declares on a host.
---@class moonherd.Neighbour
---@field resource moonherd.Resource?
---@field title string
---@field paths string[]? As a type's `declares` gives them; nil if they are not known.
---@field unknown string? Why they are not.

---With "list", those that are applied together with it. With "all", those of its whole play too.
---@alias moonherd.Neighbours async fun(scope: "list"|"all"): moonherd.Neighbour[]

---@param definition moonherd.ResourceType
---@return any has_paths Whether its resources may declare any.
function M.has_paths(definition)
  return definition.declares or definition.touches or definition.file or definition.has_path
end

---@param definition moonherd.ResourceType
---@param properties table
---@return string[]
function M.paths_of(definition, properties)
  local want = sensitive.reveal(properties)
  if definition.declares then
    return definition.declares(want)
  end
  local paths = tables.merge(definition.touches and definition.touches(want))
  paths[#paths + 1] = definition.has_path and want[definition.key] or nil
  if not (definition.predict or want.absent) then -- As an archive, it may fill a directory.
    for i = 1, #paths do
      table.insert(paths, paths[i] .. "/*")
    end
  end
  paths[#paths + 1] = definition.file and definition.file(want) or nil
  return paths
end

---@param item moonherd.Item
---@return moonherd.Neighbour
function M.of_item(item)
  local paths = M.paths_of(item.type, item.properties)
  return { resource = item.resource, title = item.title, paths = paths }
end

---For a resource that cannot be resolved yet, as long as what is missing does not say where it is.
---@param resource moonherd.Resource
---@param known table Those of its properties that are known.
---@param unknown table<string, any> The names of the others.
---@return moonherd.Neighbour
function M.of_unresolved(resource, known, unknown)
  local definition = resource.type
  local neighbour = { resource = resource, title = tostring(resource) }
  local is_located = definition.has_path and not unknown[definition.key]
  local missing = tables.find(tables.sorted_keys(unknown), function(name)
    local property = definition.properties[name]
    return property and not (property.content or property.content_source or property.sensitive)
  end)
  local ok, paths = pcall(M.paths_of, definition, known)
  if ok and (is_located or not missing) or not M.has_paths(definition) then
    neighbour.paths = paths
  else
    neighbour.unknown = "where it writes is not known yet"
  end
  return neighbour
end

---Calls a type's `neighbours`, and raises what that refuses.
---@async
---@param resource moonherd.Resource
---@param properties table The type may add to them.
---@param find moonherd.Neighbours May list the resource itself.
function M.introduce(resource, properties, find)
  ---@async
  local mistake = resource.type.neighbours(properties, function(scope)
    return tables.filter(find(scope), function(neighbour)
      return neighbour.resource ~= resource
    end)
  end)
  if mistake then
    declarations.refuse(resource, "%s", mistake)
  end
end

---@async
---@param list moonherd.Item[] All of one apply.
---@param target moonherd.Target
function M.introduce_all(list, target)
  local of_play = fiber.context().declared_by_play
  local listed
  ---@async
  local function find(scope)
    listed = listed or tables.map(list, M.of_item)
    if scope == "all" and of_play then
      return tables.extend(tables.merge(listed), of_play(target))
    end
    return listed
  end
  for _, item in ipairs(list) do
    if item.type.neighbours and item.resource then
      M.introduce(item.resource, item.properties, find)
    end
  end
end

return M

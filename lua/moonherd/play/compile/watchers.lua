---Which resources of a play watch those of earlier steps, as far as that is known before it runs.
local groups = require("moonherd.resource.declare.group")
local tables = require("moonherd.base.tables")

---@class moonherd.PlayWatchers
---@field of table<moonherd.Resource, moonherd.Resource[]> By what they watch.
---@field labels table<moonherd.Resource, string> Each one's name, the same in every run.
---@field last_unknown integer The id of the last step that may have others; 0 if none may.
---@field private occurrences table<string, integer>
local Watchers = {}
Watchers.__index = Watchers

---@return moonherd.PlayWatchers
function Watchers.new()
  return setmetatable({ of = {}, labels = {}, last_unknown = 0, occurrences = {} }, Watchers)
end

---@param resource moonherd.Resource
---@param declared moonherd.Seen
---@return moonherd.Resource[]? watched nil if that is only known on a host.
local function watched_by(resource, declared)
  local given = resource.given
  if type(given) == "function" then
    return not resource.type.watch and {} or nil
  elseif type(given.watch) == "function" then
    return nil
  end
  local watched = getmetatable(given.watch) and { given.watch } or given.watch or {}
  local undeclared = tables.find(watched, function(other)
    return declared[other] == nil
  end)
  return not undeclared and watched or nil
end

---@private
---@param watcher moonherd.Resource
---@param watched moonherd.Resource[]
function Watchers:register(watcher, watched)
  local name = tostring(watcher)
  self.occurrences[name] = (self.occurrences[name] or 0) + 1
  self.labels[watcher] = ("%s\0%d"):format(name, self.occurrences[name])
  for _, resource in ipairs(watched) do
    tables.file_under(self.of, resource, watcher)
  end
end

---@param step moonherd.PlayStep
---@param declared moonherd.Seen The resources of this step and those before it.
function Watchers:add(step, declared)
  local has_unknown = step.kind == "function"
  local list = step.kind == "resources" and groups.expand(step.body) or {}
  local in_step = tables.set(list)
  for _, resource in ipairs(list) do
    local watched = resource.given and watched_by(resource, declared)
    local earlier = tables.filter(watched or {}, function(other)
      return not in_step[other]
    end)
    has_unknown = has_unknown or not watched
    if earlier[1] and not self.labels[resource] then
      self:register(resource, earlier)
    end
  end
  if has_unknown and not step.handler then
    self.last_unknown = step.id
  end
end

return Watchers

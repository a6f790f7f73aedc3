---What a whole play declares on each host, whichever steps are selected, skipped or never reached.
local Machine = require("moonherd.play.run.machine")
local engine = require("moonherd.resource")
local fiber = require("moonherd.fiber")
local groups = require("moonherd.resource.declare.group")
local neighbours = require("moonherd.resource.declare.neighbours")
local tables = require("moonherd.base.tables")

local M = {}

---@param resource moonherd.Resource
---@return table known Its properties that are the same for all hosts.
---@return table<string, any> unknown The names of the others.
local function split_properties(resource)
  local definition = resource.type
  local given = resource.checked or resource.given
  local known = {}
  local unknown = {}
  for name in pairs(definition.properties) do
    local value = given
    if type(given) == "table" then
      value = given[name]
    elseif name == definition.key and resource.key ~= nil then
      value = resource.key
    end
    local side = type(value) == "function" and unknown or known
    side[name] = value
  end
  return known, unknown
end

---A step that a host skips may have a template that does not render for it.
---@async
---@param resource moonherd.Resource
---@param host moonherd.Target
---@return moonherd.Neighbour
local function neighbour_of(resource, host)
  local ok, item = fiber.try(engine.resolve, resource, host)
  if ok then
    return neighbours.of_item(item)
  end
  local neighbour = neighbours.of_unresolved(resource, split_properties(resource))
  neighbour.unknown = neighbour.unknown and item.msg
  return neighbour
end

---@param root moonherd.PlayBlock
---@return moonherd.PlayStep[] steps Those that apply resources. A handler is there once.
---@return moonherd.Neighbour[] functions One for each function step.
local function sort_steps(root)
  local steps = {}
  local functions = {}
  local is_listed = {}
  Machine.walk(root, function(step)
    if step.gathers_facts or is_listed[step.handler] then
      return
    end
    is_listed[step.handler or step] = true
    if step.kind == "resources" then
      table.insert(steps, step)
    elseif step.kind == "function" then
      local title = ("the step '%s'"):format(step.name)
      table.insert(functions, { title = title, unknown = "a function may apply anything" })
    end
  end)
  return steps, functions
end

---Raises what can be refused before any host is touched.
---@async
---@param root moonherd.PlayBlock The steps that are selected.
---@param functions moonherd.Neighbour[]
local function check(root, functions)
  local function find(scope)
    return scope == "all" and functions or {}
  end
  for _, step in ipairs((sort_steps(root))) do
    for _, resource in ipairs(groups.expand(step.body)) do
      if resource.type.neighbours and functions[1] then
        neighbours.introduce(resource, (split_properties(resource)), find)
      end
    end
  end
end

---@async
---@param play moonherd.Play
---@param whole moonherd.PlayBlock Its steps, before tags chose among them.
---@param hosts moonherd.Target[] Its hosts, before a limit chose among them.
---@return async fun(target: moonherd.Target): moonherd.Neighbour[]
function M.new(play, whole, hosts)
  local steps, functions = sort_steps(whole)
  check(play.root, functions)
  local is_host = tables.set(hosts)
  local inventory = play.runtime.inventory

  ---A delegate that a function chooses may be any target.
  ---@async
  ---@return moonherd.Target[] hosts Those for which the step may work on the target.
  local function hosts_for(step, target)
    local delegate = step.scope.delegate_to
    if not delegate then
      return is_host[target] and { target } or {}
    end
    local may_be = type(delegate) == "function" or tables.set(inventory:lookup(delegate))[target]
    return may_be and hosts or {}
  end

  local by_step = {}
  ---@async
  ---@return moonherd.Neighbour[]
  local function declared_by(step, host)
    by_step[step] = by_step[step] or {}
    if not by_step[step][host] then
      local located = tables.filter(groups.expand(step.body), function(resource)
        return neighbours.has_paths(resource.type)
      end)
      ---@async
      by_step[step][host] = tables.map(located, function(resource)
        return neighbour_of(resource, host)
      end)
    end
    return by_step[step][host]
  end

  ---@async
  return function(target)
    local all = tables.merge(functions)
    for _, step in ipairs(steps) do
      for _, host in ipairs(hosts_for(step, target)) do
        tables.extend(all, declared_by(step, host))
      end
    end
    return all
  end
end

return M

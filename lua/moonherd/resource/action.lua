---`herd.apply` as an action: one Result for each target, which lists its resources.
local closer = require("moonherd.base.closer")
local declarations = require("moonherd.resource.declaration")
local engine = require("moonherd.resource")
local errors = require("moonherd.base.errors")
local items = require("moonherd.resource.item")
local json = require("moonherd.core.json")
local tables = require("moonherd.base.tables")
local text = require("moonherd.base.text")

local M = {}

---@alias moonherd.Resources moonherd.Resource|moonherd.Item|false|moonherd.Resources[]

---@param given any
---@param list table
---@param place string
---@return (moonherd.Resource|moonherd.Item)[] list
local function flatten(given, list, place)
  if declarations.is(given) or items.is(given) then
    list[#list + 1] = given
  elseif tables.is_list(given) and not getmetatable(given) then
    for i, inner in ipairs(given) do
      flatten(inner, list, ("%s[%d]"):format(place, i))
    end
  elseif given ~= false then
    local hint = type(given) == "table" and " (to leave one out, write false, not nil)" or ""
    errors.misuse("apply: %s must be a resource or a list of them%s", place, hint)
  end
  return list
end

---@async
---@param list any[] Resources, and Items that are resolved already.
---@param target moonherd.Target
---@return moonherd.Item[]
local function resolve_all(list, target)
  local resolved = {}
  for i, resource in ipairs(list) do
    resolved[i] = items.is(resource) and resource or engine.resolve(resource, target)
  end
  return resolved
end

---The value of an apply's Result.
---@param outcomes moonherd.ResourceOutcome[]
---@param noop boolean
---@return table
function M.summary(outcomes, noop)
  local counts = { unchanged = 0, changed = 0, failed = 0, skipped = 0 }
  for _, outcome in ipairs(outcomes) do
    counts[outcome.status] = counts[outcome.status] + 1
  end
  return { changed = counts.changed > 0, noop = noop, counts = counts, resources = outcomes }
end

---@param given moonherd.Resources|async fun(target: moonherd.Target): moonherd.Resources
---@param opts moonherd.ApplyOpts
---@return moonherd.Action
function M.new(given, opts)
  local fixed = type(given) ~= "function" and flatten(given, {}, "resources") or nil
  local for_target = given --[[@as function]]
  ---@async
  ---@param target moonherd.Target
  ---@return moonherd.Item[]
  local function items_for(target)
    return resolve_all(fixed or flatten(for_target(target), {}, "resources"), target)
  end
  return {
    name = "apply",
    verb = "apply",
    description = fixed and "apply " .. text.count(#fixed, "resource") or "apply",
    in_dry_run = true,
    counted = true,
    items_for = items_for,
    ---@async
    attend = function(target, job)
      local list = items_for(target)
      local outcomes, noop = json.array(), opts.noop or target.runtime:is_noop()
      local _ <close> = closer(function()
        job.trace.value = M.summary(outcomes, noop) -- For a timeout or an interruption.
      end)
      local _, failure = engine.apply(target, list, {
        job = job,
        noop = noop,
        outcomes = outcomes,
        conceal = opts.sensitive,
      })
      return { value = M.summary(outcomes, noop), error = failure }
    end,
  }
end

return M

---Which resources have changed, for those that watch them.
local errors = require("moonherd.base.errors")
local items = require("moonherd.resource.declare.item")

local M = {}

---Whether each resource that was applied changed, by Resource and by identity.
---@alias moonherd.Seen table<moonherd.Resource|string, boolean>

---@param seen moonherd.Seen
---@param item moonherd.Item
---@param outcome moonherd.ResourceOutcome
function M.note(seen, item, outcome)
  for _, key in pairs({ item.resource, item.identity }) do
    seen[key] = seen[key] or outcome.status == "changed"
  end
end

---@param seen moonherd.Seen
---@return moonherd.Seen draft For changes that are decided, but may never come about.
function M.draft(seen)
  return setmetatable({}, { __index = seen })
end

---@async
---@param seen moonherd.Seen
---@param item moonherd.Item
---@param target moonherd.Target
---@return boolean notified Whether something that it watches has changed.
function M.notified(seen, item, target)
  local notified = false
  for _, resource in ipairs(item.watch) do
    local changed = seen[resource]
    if changed == nil then
      changed = seen[items.resolve(resource, item.target or target).identity or resource]
    end
    if changed == nil then
      local msg = ("it watches %s, which was not applied before it"):format(resource)
      error(errors.new("moonherd/invalid-resource", msg))
    end
    notified = notified or changed
  end
  return notified
end

return M

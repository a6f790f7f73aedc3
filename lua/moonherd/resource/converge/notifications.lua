---The notifications that are pending on a target, so that none is lost when a run ends between a
---change and the resource that watches it. Each is an empty file in the home directory there.
local items = require("moonherd.resource.declare.item")
local tables = require("moonherd.base.tables")

---@class moonherd.Notifications
---@field owed table<integer, true> The watchers, by index, that an earlier run did not get to.
---@field private files table<integer, string> Each watcher's, as a shell word.
---@field private watchers table<moonherd.Resource|string, integer[]> By what they watch.
---@field private written table<integer, true>? The watchers whose files exist; nil until probed.
local Notifications = {}
Notifications.__index = Notifications

---@async
---@param list moonherd.Item[]
---@param seen moonherd.Seen
---@param target moonherd.Target
---@return moonherd.Notifications? notifications nil if nothing in the list watches an earlier part of it.
function Notifications.new(list, seen, target)
  local self = setmetatable({ owed = {}, files = {}, watchers = {} }, Notifications)
  local earlier = {}
  local occurrences = {}
  for index, item in ipairs(list) do
    for _, resource in ipairs(item.watch or {}) do
      local is_known = earlier[resource] or seen[resource] ~= nil
      local key = is_known and resource or items.resolve(resource, target).identity
      if key and earlier[key] then
        tables.file_under(self.watchers, key, index)
        self.files[index] = ""
      end
    end
    if self.files[index] then
      local name = item.identity or item.title
      occurrences[name] = (occurrences[name] or 0) + 1
      -- Hosts may share a home directory.
      local label = ("%s\0%s\0%d"):format(target.safe_name, name, occurrences[name])
      local digest = require("moonherd.core.hash").sha256(label)
      self.files[index] = '"$HOME"/.moonherd-due-' .. digest:sub(1, 16)
    end
    earlier[item.resource or item] = true
    earlier[item.identity or item] = true
  end
  return next(self.files) and self or nil
end

---@param script moonherd.Script
---@return fun()? read To be called once the script has run; nil if it has been already.
function Notifications:ask(script)
  if self.written then
    return nil
  end
  local lines = {}
  for index, file in pairs(self.files) do
    lines[#lines + 1] = ("[ ! -e %s ] || echo %d"):format(file, index)
  end
  local piece = script:probe(table.concat(lines, "\n"))
  return function()
    for index in piece.stdout:gmatch("%d+") do
      self.owed[tonumber(index)] = true
    end
    self.written = tables.merge(self.owed)
  end
end

---Adds what must follow a decision's work. A home that cannot be written fails nothing.
---@param script moonherd.Script
---@param decision moonherd.Decision
function Notifications:follow(script, decision)
  local index = decision.reconciler.index
  local item = decision.reconciler.item
  local written = self.written or {}
  if written[index] and not decision.outcome.error then
    written[index] = nil
    script:change(("rm -f %s || :"):format(self.files[index]))
  end
  for _, key in pairs(decision.work and { item.resource, item.identity } or {}) do
    for _, watcher in ipairs(self.watchers[key] or {}) do
      if watcher > index and not written[watcher] then
        written[watcher] = true
        script:change(("true >%s || :"):format(self.files[watcher]))
      end
    end
  end
end

return Notifications

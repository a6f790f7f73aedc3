---Keeps a `watch` from being lost when a run ends between a change and its watcher. From the one
---until the other, an empty file stands in the home directory on the target.
local items = require("moonherd.resource.declare.item")
local tables = require("moonherd.base.tables")

---@class moonherd.Reminders
---@field owed table<integer, true> The watchers, by index, that an earlier run did not get to.
---@field private files table<integer, string> Each watcher's, as a shell word.
---@field private watchers table<moonherd.Resource|string, integer[]> By what they watch.
---@field private standing table<integer, true>?
local Reminders = {}
Reminders.__index = Reminders

---@async
---@param list moonherd.Item[]
---@param seen moonherd.Seen
---@param target moonherd.Target
---@return moonherd.Reminders? reminders nil if nothing in the list watches an earlier part of it.
function Reminders.new(list, seen, target)
  local self = setmetatable({ owed = {}, files = {}, watchers = {} }, Reminders)
  local earlier, namesakes = {}, {}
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
      namesakes[name] = (namesakes[name] or 0) + 1
      -- Hosts may share a home directory.
      local label = ("%s\0%s\0%d"):format(target.safe_name, name, namesakes[name])
      local digest = require("moonherd.core.hash").sha256(label)
      self.files[index] = '"$HOME"/.moonherd-due-' .. digest:sub(1, 16)
    end
    earlier[item.resource or item], earlier[item.identity or item] = true, true
  end
  return next(self.files) and self or nil
end

---@param script moonherd.Script
---@return fun()? read To be called once the script has run; nil if it has been already.
function Reminders:ask(script)
  if self.standing then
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
    self.standing = tables.merge(self.owed)
  end
end

---Adds what must follow a verdict's work. A home that cannot be written fails nothing.
---@param script moonherd.Script
---@param verdict moonherd.Verdict
function Reminders:follow(script, verdict)
  local index, item, standing = verdict.entry.index, verdict.entry.item, self.standing or {}
  if standing[index] and not verdict.outcome.error then
    standing[index] = nil
    script:change(("rm -f %s || :"):format(self.files[index]))
  end
  for _, key in pairs(verdict.work and { item.resource, item.identity } or {}) do
    for _, watcher in ipairs(self.watchers[key] or {}) do
      if watcher > index and not standing[watcher] then
        standing[watcher] = true
        script:change(("true >%s || :"):format(self.files[watcher]))
      end
    end
  end
end

return Reminders

---Compares a tree on a target with what is wanted of it.
local names = require("moonherd.stdlib.support.tree.names")
local others = require("moonherd.stdlib.support.tree.others")
local source = require("moonherd.stdlib.support.tree.source")

---What a name must become. A field that is nil is left as it is.
---@class moonherd.stdlib.TreeChange
---@field name string
---@field kind string
---@field entry moonherd.SourceEntry? What is sent for it.
---@field old moonherd.stdlib.TreeStatus? What is there now.
---@field mode integer?
---@field owner (string|integer)?
---@field group (string|integer)?

---Each list has a directory before what is in it.
---@class moonherd.stdlib.TreePlan
---@field statuses table<string, moonherd.stdlib.TreeStatus> What is there now.
---@field sent moonherd.stdlib.TreeChange[]
---@field corrected moonherd.stdlib.TreeChange[] Only their mode, owner or group.
---@field removed moonherd.stdlib.TreeChange[] With those that make room for another kind.
---@field holds table<string, string> For a directory, a name in it that stays.
---@field private want table
---@field private sorted string[] The names of `statuses`, without the top's.
---@field private in_source table<string, moonherd.SourceEntry>
---@field private is_foreign table<string, boolean> Excluded, declared by another resource, or a mount.
local Plan = {}
Plan.__index = Plan

local SETGID = tonumber("2000", 8)
local SETUID_OR_SETGID = tonumber("6000", 8)

---@param wanted (string|integer)?
---@param name string?
---@param id integer?
---@return (string|integer)? wanted nil if it is that already.
local function unless_same(wanted, name, id)
  return wanted ~= name and tostring(wanted) ~= tostring(id) and wanted or nil
end

---@private
---@param places table<string, string>
function Plan:find_foreign(places)
  local is_excluded = names.matcher(self.want.exclude)
  local is_declared = others.within(self.want, places)
  for _, name in ipairs(self.sorted) do
    self.is_foreign[name] = self.is_foreign[names.parent(name)]
      or self.statuses[name].is_mount
      or names.base(name):find("^%.moonherd%.") ~= nil -- Another run's files, on their way.
      or is_excluded(name)
      or is_declared(name)
  end
end

---@private
function Plan:choose_removals()
  local want = self.want
  local is_owned = {}
  for _, name in ipairs(want.owned or {}) do
    is_owned[name] = true
  end
  local reversed = {}
  for i = #self.sorted, 1, -1 do
    local name = self.sorted[i]
    local old = self.statuses[name]
    local entry = self.in_source[name]
    local goes
    if entry then -- A rename replaces anything but a directory, and a directory replaces nothing.
      goes = (entry.kind == "directory") ~= (old.kind == "directory")
    else
      local is_unwanted = is_owned[name] or want.purge and not want.absent
      goes = is_unwanted and not (self.is_foreign[name] or self.holds[name])
    end
    if goes and self.holds[name] then
      local msg = "'%s' is a %s in the source, but here it is a directory that holds '%s'"
      error(msg:format(name, entry.kind, self.holds[name]), 0)
    elseif goes then
      table.insert(reversed, { name = name, kind = old.kind })
    else
      self.holds[names.parent(name)] = self.holds[name] or name
    end
  end
  for i = #reversed, 1, -1 do
    table.insert(self.removed, reversed[i])
  end
end

---@private
---@param name string
---@param mode integer?
function Plan:correct(name, mode)
  local old = self.statuses[name]
  local change = { name = name, kind = old.kind, old = old }
  change.owner = unless_same(self.want.owner, old.owner, old.uid)
  change.group = unless_same(self.want.group, old.group, old.gid)
  mode = mode or old.mode
  local is_cleared = (change.owner or change.group) and mode & SETUID_OR_SETGID ~= 0 -- By chown.
  change.mode = old.kind ~= "link" and (mode ~= old.mode or is_cleared) and mode or nil
  if change.mode or change.owner or change.group then
    table.insert(self.corrected, change)
  end
end

---What is replaced keeps its owner and group. What is new follows a setgid bit above it.
---@private
---@param entry moonherd.SourceEntry
---@param parent { mode: integer, gid: (string|integer)? }
---@return moonherd.stdlib.TreeChange
function Plan:send(entry, parent)
  local old = self.statuses[entry.name]
  local inherited = parent.mode & SETGID
  local change = { name = entry.name, kind = entry.kind, entry = entry, old = old }
  change.mode = entry.mode | (entry.kind == "directory" and inherited or 0)
  change.owner = self.want.owner or old and old.uid
  change.group = self.want.group or old and old.gid or inherited ~= 0 and parent.gid or nil
  table.insert(self.sent, change)
  return change
end

---@private
function Plan:compare_source()
  local top = self.statuses[""] or { mode = 0 }
  local top_mode = self.want.mode and tonumber(self.want.mode, 8) or top.mode
  local directories = { [""] = { mode = top_mode, gid = top.gid } } -- As they will be.
  for _, entry in ipairs(source.entries(self.want)) do
    local name = entry.name
    local parent = directories[names.parent(name)]
    local old = self.statuses[name]
    local is_same = old
      and old.kind == entry.kind
      and old.sha256 == entry.sha256
      and old.to == entry.to
    if parent.is_mount or old and old.is_mount and not is_same then
      local mount = parent.is_mount and names.parent(name) or name
      error(("'%s' is a mount point, so it cannot be filled. Add it to 'exclude'"):format(mount), 0)
    elseif not is_same then
      local change = self:send(entry, parent)
      directories[name] = { mode = change.mode, gid = change.group }
    elseif entry.kind ~= "directory" then
      self:correct(name, entry.mode)
    elseif self.is_foreign[name] then
      directories[name] = old
    else
      directories[name] = { mode = entry.mode | old.mode & SETGID, gid = old.gid }
      self:correct(name, directories[name].mode)
    end
  end
end

---@private
function Plan:take_ownership()
  local is_removed = {}
  for _, change in ipairs(self.removed) do
    is_removed[change.name] = true
  end
  for _, name in ipairs(self.sorted) do
    if not (self.in_source[name] or self.is_foreign[name] or is_removed[name]) then
      self:correct(name)
    end
  end
end

---Raises if the tree cannot be made as it is wanted.
---@param want table
---@param listing moonherd.stdlib.Listing
---@return moonherd.stdlib.TreePlan
function Plan.new(want, listing)
  local self = setmetatable({
    want = want,
    statuses = listing.statuses,
    sent = {},
    corrected = {},
    removed = {},
    holds = {},
    sorted = {},
    in_source = {},
    is_foreign = {},
  }, Plan)
  for name in pairs(self.statuses) do
    self.sorted[#self.sorted + 1] = name ~= "" and name or nil
  end
  table.sort(self.sorted)
  for _, entry in ipairs(source.entries(want)) do
    self.in_source[entry.name] = entry
  end
  self:find_foreign(listing.places)
  self:choose_removals()
  self:compare_source()
  if want.owns_all and not want.absent then
    self:take_ownership()
  end
  return self
end

local NAMES_SHOWN = 20

---@param changes moonherd.stdlib.TreeChange[]
---@return moonherd.Change? change nil if there are none.
local function summarize(changes)
  local shown = {}
  for i = 1, math.min(#changes, NAMES_SHOWN) do
    shown[i] = changes[i].name .. (changes[i].kind == "directory" and "/" or "")
  end
  local more = #changes > #shown and (" and %d more"):format(#changes - #shown) or ""
  return shown[1] and { to = table.concat(shown, ", ") .. more }
end

---@return table<string, moonherd.Change> changes
function Plan:summary()
  local added = {}
  local replaced = {}
  local removed = {}
  for _, change in ipairs(self.sent) do
    table.insert(change.old and replaced or added, change)
  end
  for _, change in ipairs(self.removed) do
    removed[#removed + 1] = not self.in_source[change.name] and change or nil
  end
  return {
    added = summarize(added),
    replaced = summarize(replaced),
    removed = summarize(removed),
    permissions = summarize(self.corrected),
  }
end

---@return string[] names What a stack will have made in the tree, once the plan is carried out.
function Plan:owned()
  local is_gone = {}
  for _, change in ipairs(self.removed) do
    is_gone[change.name] = not self.in_source[change.name]
  end
  local owned = {}
  for _, name in ipairs(self.want.owned) do
    local is_handed_over = self.is_foreign[name] and not self.in_source[name]
    owned[#owned + 1] = self.statuses[name] and not (is_gone[name] or is_handed_over) and name
      or nil
  end
  for _, change in ipairs(self.sent) do
    owned[#owned + 1] = not change.old and change.name or nil
  end
  return owned
end

return Plan

---The lists of targets that a plan got after a limit had cut them, kept out of templates.
---
---Lua cannot trace what a string was made from. So vars that are seen to hold such a list are
---refused, and any other vars draw a warning once the plan has had one.
local errors = require("moonherd.base.errors")
local results = require("moonherd.core.result")
local sensitive = require("moonherd.secrets.sensitive")
local stable = require("moonherd.core.hash").stable
local tables = require("moonherd.base.tables")
local targets = require("moonherd.inventory.target")

---@class moonherd.Cut
---@field kept table<moonherd.Target, true>
---@field count integer Of those kept.
---@field left_out moonherd.Target[]
---@field listed boolean? The plan asked for the list. Else it only got an action's or play's outcome.

---@class moonherd.Cuts
---@field private inventory moonherd.Inventory
---@field private list moonherd.Cut[]
---@field private by_content table<string, moonherd.Cut>
---@field private whole table<integer, true> The digest of each list that was read whole.
---@field private uncut table<integer, true> And of each that a limit happened to leave whole.
---@field private hosts table<any, moonherd.Target>? Those of the cuts, by name and by address.
local Cuts = {}
Cuts.__index = Cuts

local ADVICE = "Read them with herd.lookup_targets, or in the template itself"

---@param inventory moonherd.Inventory
---@return moonherd.Cuts
function Cuts.new(inventory)
  local self = { inventory = inventory, list = {}, by_content = {}, whole = {}, uncut = {} }
  return setmetatable(self, Cuts)
end

---@param list moonherd.Target[]
---@return integer digest The same in any order.
local function digest(list)
  local sum = 0
  for _, target in ipairs(list) do
    sum = sum + stable(target.name)
  end
  return sum
end

---Notes that a plan has `kept` where, with no limit, it would have `whole`.
---@param kept moonherd.Target[]
---@param whole moonherd.Target[]
---@param listed boolean?
function Cuts:note(kept, whole, listed)
  local key = digest(kept) .. "/" .. digest(whole)
  local cut = self.by_content[key]
  if not cut then
    local is_kept = tables.set(kept)
    local left_out = tables.filter(whole, function(target)
      return not is_kept[target]
    end)
    cut = { kept = is_kept, count = #kept, left_out = left_out }
    self.by_content[key] = cut
    table.insert(self.list, cut)
    self.hosts = nil
  end
  cut.listed = cut.listed or listed
end

---Notes a list that no limit has touched, so that it passes even if a cut one is the same.
---@param list moonherd.Target[]
function Cuts:note_whole(list)
  self.whole[digest(list)] = true
end

---Notes a list that lost nothing, so that it is not taken for a part of one that did.
---@param list moonherd.Target[]
function Cuts:note_uncut(list)
  self.uncut[digest(list)] = true
end

---@param data table? Vars or facts.
---@param target moonherd.Target
---@param hosts table<any, moonherd.Target>
local function index_addresses(data, target, hosts)
  for _, value in next, data or {} do -- `pairs` raises at a var that cannot be resolved.
    if type(value) == "string" and value:find("^%d+%.%d+%.%d+%.%d+$") then
      hosts[value] = hosts[value] or target
    elseif tables.is_plain(value) and value[1] == nil then
      index_addresses(value, target, hosts)
    end
  end
end

---Only fields that have been read count: nothing was made from the rest, which may need a plugin.
---@private
---@return table<any, moonherd.Target>
function Cuts:index()
  local hosts = {}
  local function add(target)
    hosts[target.name] = target
    hosts[rawget(target, "host") or target.name] = target
    index_addresses(rawget(target, "vars"), target, hosts)
    index_addresses(rawget(target, "facts"), target, hosts)
  end
  for _, cut in ipairs(self.list) do
    for _, target in ipairs(cut.left_out) do
      add(target)
    end
    for target in pairs(cut.kept) do
      add(target)
    end
  end
  return hosts
end

---@param value any
---@param hosts table<any, moonherd.Target>
---@param found table<any, any> Gets the hosts that `value` names, as a list and as a set.
---@param seen table<table, true>
---@return moonherd.Target[] found
local function named_in(value, hosts, found, seen)
  value = sensitive.unwrap(value)
  local host = hosts[value]
    or targets.is(value) and value
    or results.is_result(value) and value.target
  if host then
    found[#found + 1] = not found[host] and host or nil
    found[host] = true
  elseif type(value) == "string" then
    for word in value:gmatch("[%w_.-]+") do
      named_in(hosts[word] or hosts[word:match("^[^.]*")], hosts, found, seen)
    end
  elseif tables.is_plain(value) and not seen[value] then
    seen[value] = true
    for _, item in pairs(value) do
      named_in(item, hosts, found, seen)
    end
  end
  return found
end

---@param collection table|moonherd.ResultSet
---@param hosts table<any, moonherd.Target>
---@return moonherd.Target[]? members If each item of a list, or each key of a map, names a host.
local function members_of(collection, hosts)
  if results.is_set(collection) then
    return collection.targets
  end
  local members = {}
  for key, item in pairs(collection) do
    local entry = math.type(key) and item or key
    if not named_in(entry, hosts, {}, {})[1] then
      return nil
    end
    named_in(entry, hosts, members, {})
  end
  return members
end

---@param cut moonherd.Cut
---@param members moonherd.Target[]
---@param value any What names them.
---@param own moonherd.Target? The template's target.
---@return boolean
local function is_made_from(cut, members, value, own)
  for _, member in ipairs(members) do
    if not cut.kept[member] then
      return false
    end
  end
  local is_all = #members == cut.count
  if type(value) == "string" then -- A host's own name is no list.
    local is_list = members[2] or own and members[1] and members[1] ~= own
    return cut.listed and is_all and is_list and true or false
  elseif not members[1] then
    return is_all and (cut.listed or results.is_set(value)) or false
  end
  local is_only_own = members[1] == own and not members[2]
  return is_all or cut.listed and not is_only_own or false
end

---@private
---@param value any
---@param own moonherd.Target?
---@param seen table<table, true>
---@return moonherd.Cut? cut One that the value, or a part of it, is seen to be made from.
function Cuts:find(value, own, seen)
  value = sensitive.unwrap(value)
  local hosts, members = assert(self.hosts), nil
  local is_plain = tables.is_plain(value) and not seen[value]
  if type(value) == "string" then
    members = named_in(value, hosts, {}, {})
  elseif is_plain or results.is_set(value) then
    seen[value] = true
    members = members_of(value, hosts)
  end
  if members then
    local key = digest(members)
    return tables.find(self.whole[key] and {} or self.list, function(cut)
      local may_be = #members == cut.count or not self.uncut[key]
      return may_be and is_made_from(cut, members, value, own)
    end)
  end
  for _, item in pairs(is_plain and value or {}) do
    local cut = self:find(item, own, seen)
    if cut then
      return cut
    end
  end
end

---@param cut moonherd.Cut
---@return string
local function describe(cut)
  local more = cut.left_out[2] and (" and %d more"):format(#cut.left_out - 1) or ""
  return ("a list of targets from which the limit, filter or shard left out %s%s"):format(
    cut.left_out[1],
    more
  )
end

---Raises `moonherd/cut-list`, or warns, if what a plan gives a template may lack hosts.
---@param template string Its name.
---@param given table? The vars that are passed to it.
---@param target moonherd.Target? The vars that a plan has set on it count too.
function Cuts:check(template, given, target)
  local vars = self.list[1] and tables.merge(target and (target.changes or {}).vars, given)
  if not (vars and next(vars) ~= nil) then
    return
  end
  self.hosts = self.hosts or self:index()
  for name, value in pairs(vars) do
    local cut = self:find(value, target, {})
    if cut then
      local msg = "%s: the var '%s' is made from %s. %s."
      errors.raise("moonherd/cut-list", msg:format(template, name, describe(cut), ADVICE))
    end
  end
  local msg = "%s gets vars from a plan that has had %s. Do they depend on those hosts? %s."
  self.inventory.sources:warn(nil, nil, msg, template, describe(self.list[1]), ADVICE)
end

return Cuts

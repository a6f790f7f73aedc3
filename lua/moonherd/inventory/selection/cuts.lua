---Keeps a `limit`, `where` or `shard` from changing the content of files unnoticed.
---
---A *cut* is a list of targets that lost some to a limit. Content can depend on one only if the plan
---has read it, or has read facts or vars that only the remaining hosts were given. Where that is
---certain, it is an error. Where Lua cannot trace it, the run gets one warning.
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local incomplete = require("moonherd.inventory.incomplete")
local results = require("moonherd.core.result")
local sensitive = require("moonherd.secrets.sensitive")
local stable = require("moonherd.core.hash").stable
local tables = require("moonherd.base.tables")
local targets = require("moonherd.inventory.target")

---@class moonherd.Cut
---@field kept table<moonherd.Target, true>
---@field count integer Of those kept.
---@field digest integer Of those kept.
---@field excluded moonherd.Target[]
---@field assigned table<"vars"|"facts", table<string, true>> The names that kept targets have got since.
---@field is_read boolean? The plan has seen who was kept.

---One call of a play's function step.
---@class moonherd.StepTrace
---@field depth integer? That of its plan. A plan that it runs is not part of it.
---@field cut moonherd.Cut? The first whose Results it has read.

---@class moonherd.Cuts
---@field private inventory moonherd.Inventory
---@field private list moonherd.Cut[]
---@field private by_content table<string, moonherd.Cut>
---@field private by_value table<any, moonherd.Cut> By the lists and ResultSets that were cut.
---@field private complete table<integer, true> The digest of each list that a plan got uncut.
---@field private first_read moonherd.Cut?
local Cuts = {}
Cuts.__index = Cuts

local KIND = "moonherd/cut-list"
local ADVICE = "Use herd.lookup_targets for the hosts that go into a file."

---@param inventory moonherd.Inventory
---@return moonherd.Cuts
function Cuts.new(inventory)
  return setmetatable({
    inventory = inventory,
    list = {},
    by_content = {},
    by_value = setmetatable({}, { __mode = "k" }),
    complete = {},
  }, Cuts)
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

---@param cut moonherd.Cut
---@return string
local function describe(cut)
  local more = cut.excluded[2] and (" and %d more"):format(#cut.excluded - 1) or ""
  local msg = "a list of targets from which the limit, filter or shard left out %s%s"
  return msg:format(cut.excluded[1], more)
end

---Notes that an action is about to run on `kept`. With no limit, it would run on `whole`.
---@param kept moonherd.Target[]
---@param whole moonherd.Target[]
---@return moonherd.Cut? cut nil if the two are the same.
function Cuts:record(kept, whole)
  if #kept == #whole then
    return nil
  elseif self.by_value[kept] then
    return self.by_value[kept]
  end
  local key = digest(kept) .. "/" .. digest(whole)
  local cut = self.by_content[key]
  if not cut then
    cut = {
      kept = tables.set(kept),
      count = #kept,
      digest = digest(kept),
      excluded = {},
      assigned = { vars = {}, facts = {} },
    }
    for _, target in ipairs(whole) do
      if not cut.kept[target] then
        table.insert(cut.excluded, target)
        targets.exclude(target, cut)
      end
    end
    self.by_content[key] = cut
    table.insert(self.list, cut)
  end
  self.by_value[kept] = cut
  return cut
end

---@private
---@param cut moonherd.Cut
function Cuts:mark_read(cut)
  cut.is_read = true
  self.first_read = self.first_read or cut
end

---Notes that the plan has seen who is in `kept`, as a play's hosts or as a parameter.
---@param kept moonherd.Target[]
---@param whole moonherd.Target[]
function Cuts:note_read(kept, whole)
  local cut = self:record(kept, whole)
  if cut then
    self:mark_read(cut)
  end
end

---Notes that the plan asked for `whole`, and gets `kept`.
---@param kept moonherd.Target[]
---@param whole moonherd.Target[]
function Cuts:note_fetched(kept, whole)
  local cut = self:record(kept, whole)
  if cut then
    self:mark_read(cut)
  else
    self.complete[digest(whole)] = true
  end
end

---Most plans drop the Results of an action, and so learn nothing from them.
---@param set moonherd.ResultSet
---@param cut moonherd.Cut
---@return moonherd.ResultSet copy For the plan. The cut counts as read once this is.
function Cuts:watch(set, cut)
  local copy = results.set(set.results, function()
    local trace = fiber.context().step_trace
    if trace then
      trace.cut = trace.cut or cut
    end
    self:mark_read(cut)
  end)
  self.by_value[copy] = cut
  return copy
end

---Calls a play's function step, in which `herd.get_targets` gives whole lists.
---@async
---@param fn async fun(...): any
---@param ... any
---@return any value
---@return string? cut Describes the first narrowed action whose Results the call has read.
function Cuts.trace_step(fn, ...)
  local trace = { depth = fiber.context().depth }
  local value = fiber.with({ step_trace = trace }, fn, ...)
  return value, trace.cut and describe(trace.cut)
end

---@return boolean
function Cuts.is_in_step()
  local context = fiber.context()
  return context.step_trace ~= nil and context.step_trace.depth == context.depth
end

---Notes that the run has set one of a target's vars or facts.
---@param target moonherd.Target
---@param key "vars"|"facts"
---@param name string
function Cuts:note_assigned(target, key, name)
  for _, cut in ipairs(self.list) do
    if cut.kept[target] then
      cut.assigned[key][name] = true
    end
  end
end

---Warns, once in a run, if the content that is being made may depend on the limit.
function Cuts:warn_if_read()
  if self.first_read then
    local msg = "The plan has read %s. A file that is made from that list will lack those hosts. %s"
    self.inventory.sources:warn(nil, nil, msg, describe(self.first_read), ADVICE)
  end
end

---To be called when the vars or facts of an excluded target are read.
---@param target moonherd.Target
---@param key "vars"|"facts"
---@param only string? The one name that is read.
---@return table<string, moonherd.Error> refusals By name, the facts that content must not read.
function Cuts:note_peer_read(target, key, only)
  local own = target.changes and target.changes[key] or {}
  local is_for_content = fiber.context().computing
  local refusals = {}
  for _, cut in ipairs(target.cuts) do
    for name in pairs(cut.assigned[key]) do
      local is_missed = own[name] == nil and (only == nil or name == only)
      if is_missed and is_for_content and key == "facts" then
        local msg = "The fact '%s' of %s was not gathered, as the limit, filter or shard leaves "
          .. "that host out. Include the host in the run, or keep the value in its vars."
        refusals[name] = errors.new(KIND, msg:format(name, target))
      elseif is_missed then
        self:mark_read(cut)
      end
    end
  end
  if is_for_content then
    self:warn_if_read()
  end
  return refusals
end

---@param target moonherd.Target One that is excluded from a cut.
---@param key "vars"|"facts"
---@param map table Its vars or facts.
---@return table map In which a fact raises that content must not read.
function Cuts:guard(target, key, map)
  local refusals = self:note_peer_read(target, key)
  if next(refusals) == nil then
    return map
  end
  local known = tables.merge(map)
  for name in pairs(refusals) do
    known[name] = nil
  end
  return incomplete.new(known, refusals)
end

---@param map table
---@return any[]
local function keys_of(map)
  local keys = {}
  for key in pairs(map) do
    keys[#keys + 1] = key
  end
  return keys
end

---@param cut moonherd.Cut
---@param items any[]
---@return boolean same Whether they are just the kept Targets, their names or their addresses.
local function lists_kept(cut, items)
  local listed = {}
  for _, item in ipairs(items) do
    listed[targets.is(item) and item or tostring(sensitive.unwrap(item))] = true
  end
  for target in pairs(cut.kept) do
    -- Nothing was made from an address that has not been read, and it may need a plugin.
    if not (listed[target] or listed[target.name] or listed[rawget(target, "host")]) then
      return false
    end
  end
  return true
end

---A list that is empty, has the template's own target alone, or equals one that the plan also got
---uncut, may well have been made in some other way.
---@private
---@param items any[]
---@param own moonherd.Target?
---@return moonherd.Cut? cut One that the plan has read, and that `items` equals.
function Cuts:find_equal(items, own)
  return tables.find(items[1] ~= nil and self.list or {}, function(cut)
    local is_own = cut.count == 1 and cut.kept[own]
    local is_candidate = cut.is_read and #items == cut.count and not self.complete[cut.digest]
    return is_candidate and not is_own and lists_kept(cut, items)
  end)
end

---@private
---@param value any
---@param own moonherd.Target?
---@param seen table<table, true>
---@return moonherd.Cut? cut One that the value is, or holds.
function Cuts:find(value, own, seen)
  value = sensitive.unwrap(value)
  if self.by_value[value] then
    return self.by_value[value]
  elseif results.is_set(value) then
    return self:find_equal(value.targets, own)
  elseif not tables.is_plain(value) or seen[value] then
    return nil
  end
  seen[value] = true
  local cut = self:find_equal(value[1] ~= nil and value or keys_of(value), own)
  for _, item in pairs(value) do
    cut = cut or self:find(item, own, seen)
  end
  return cut
end

---Raises `moonherd/cut-list` if a template's vars hold a cut list.
---@param template string Its name.
---@param given table? The vars that are passed to it.
---@param target moonherd.Target? The vars that a plan has set on it count too.
function Cuts:check_vars(template, given, target)
  if not self.list[1] then
    return
  end
  local assigned = target and target.changes and target.changes.vars
  for name, value in pairs(tables.merge(assigned, given and incomplete.known(given))) do
    local cut = self:find(value, target, {})
    if cut then
      local msg = "%s: the var '%s' is made from %s. %s"
      errors.raise(KIND, msg:format(template, name, describe(cut), ADVICE))
    end
  end
  self:warn_if_read()
end

return Cuts

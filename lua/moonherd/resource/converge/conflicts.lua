---Finds two declarations in one list that would undo each other on every run, without asking the
---target. The rule is that whatever is declared to exist must still be as declared when the list ends.
---A removal need not hold, so a creation may follow it.
local data = require("moonherd.project.data")
local fiber = require("moonherd.fiber")
local parent = require("moonherd.resource.converge.survey").parent
local tables = require("moonherd.base.tables")

local M = {}

---@class moonherd.Conflict
---@field earlier moonherd.Reconciler
---@field later moonherd.Reconciler
---@field why string

---@alias moonherd.PathState moonherd.FileStatus|false What is at a path.

local REMOVES = "it removes what that makes"
local EMPTY_FILE = {
  kind = "file",
  mode = "0644",
  text = "",
  sha256 = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
}

---The fields of a FileStatus that declarations can disagree on, each with its name in a message.
local ASPECTS = {
  { field = "kind", name = "kind" },
  { field = "text", name = "content" },
  { field = "to", name = "destination" },
  { field = "mode", name = "mode" },
  { field = "owner", name = "owner" },
  { field = "group", name = "group" },
}

---@async
---@param reconciler moonherd.Reconciler
---@param state moonherd.PathState
---@return moonherd.PathState? state What it would leave at its path; nil if it would fail.
local function rehearse(reconciler, state)
  ---@async
  local ok, left = fiber.try(function()
    local found = { stdout = "", text = "", predicted = {}, has_parent = true, file = state or nil }
    local have = reconciler.type.read(reconciler.want, found)
    return reconciler.type.predict(reconciler.want, have) or false
  end)
  if ok then
    return left
  end
end

---@async
---@param reconciler moonherd.Reconciler
---@return moonherd.PathState? state What it would leave if it were alone. An edit needs a file.
local function rehearse_alone(reconciler)
  return rehearse(reconciler, false) or rehearse(reconciler, EMPTY_FILE)
end

---@async
---@param reconciler moonherd.Reconciler
---@param state moonherd.PathState
---@return string? why Unless the state is as it declares.
local function objection(reconciler, state)
  local wanted = state and rehearse(reconciler, state) or rehearse_alone(reconciler)
  if not state then
    return REMOVES
  end
  for _, aspect in ipairs(wanted and ASPECTS or {}) do
    if wanted[aspect.field] ~= state[aspect.field] then
      return "they disagree on the " .. aspect.name
    end
  end
end

---Plays the declarations of one path through, by their types' own `read` and `predict`.
---@async
---@param group moonherd.Reconciler[]
---@param rehearsed table<moonherd.Reconciler, true> Gains those that could be judged in this way.
---@return moonherd.Conflict?
local function on_one_path(group, rehearsed)
  local steps = {}
  local state = false ---@type moonherd.PathState
  for _, reconciler in ipairs(group) do
    local left = rehearse(reconciler, state)
    if left == nil and not reconciler.want.absent then
      left = rehearse_alone(reconciler)
    end
    if left ~= nil then
      state = left
      rehearsed[reconciler] = true
      table.insert(steps, { reconciler = reconciler, state = state })
    end
  end
  for i = 1, #steps - 1 do
    local earlier = steps[i].reconciler
    local is_undone = not earlier.want.absent and objection(earlier, state)
    for j = i + 1, is_undone and #steps or 0 do
      local why = objection(earlier, steps[j].state)
      if why then
        return { earlier = earlier, later = steps[j].reconciler, why = why }
      end
    end
  end
end

---@param earlier moonherd.Reconciler
---@param later moonherd.Reconciler
---@return string? why
local function disagreement(earlier, later)
  for _, name in ipairs(tables.sorted_keys(earlier.type.properties)) do
    local first = earlier.want[name]
    local second = later.want[name]
    local compared = name ~= earlier.type.key and first ~= nil and second ~= nil
    if compared and not data.equal(first, second) then
      return ("they disagree on '%s'"):format(name)
    end
  end
end

---@param group moonherd.Reconciler[]
---@param judge fun(earlier: moonherd.Reconciler, later: moonherd.Reconciler): string?
---@return moonherd.Conflict?
local function among_pairs(group, judge)
  for j, later in ipairs(group) do
    for i = 1, j - 1 do
      local why = judge(group[i], later)
      if why then
        return { earlier = group[i], later = later, why = why }
      end
    end
  end
end

---@param group moonherd.Reconciler[]
---@param rehearsed table<moonherd.Reconciler, true>
---@return moonherd.Conflict?
local function of_one_identity(group, rehearsed)
  return among_pairs(group, function(earlier, later)
    local judged = earlier.type == later.type and earlier.type.conflicts
      or rehearsed[earlier] and rehearsed[later] and earlier.path == later.path
    if judged or earlier.want.absent then
      return nil
    elseif later.want.absent then
      return later == group[#group] and REMOVES or nil
    end
    return disagreement(earlier, later)
  end)
end

---@param group moonherd.Reconciler[]
---@return moonherd.Conflict?
local function of_one_key(group)
  return among_pairs(group, function(earlier, later)
    return earlier ~= later and earlier.type.conflicts(earlier.want, later.want) or nil
  end)
end

---@async
---@param list moonherd.Reconciler[]
---@return moonherd.Conflict? conflict Of something with the later removal of a directory that holds it.
local function with_parents(list)
  local removals = {}
  local made_later = {}
  for index = #list, 1, -1 do
    local reconciler = list[index]
    local path = reconciler.path
    if path and reconciler.want.absent then
      local removes = reconciler.type.predict
        and reconciler.type.has_path
        and rehearse(reconciler, { kind = "directory", mode = "0755" }) == false
      removals[path] = removes and reconciler or removals[path]
    elseif path and not made_later[path] and not reconciler.type.imperative then
      made_later[path] = true
      while next(removals) and path do
        if removals[path] then
          return { earlier = reconciler, later = removals[path], why = REMOVES }
        end
        path = parent(path)
      end
    end
  end
end

---@param reconciler moonherd.Reconciler
---@return string[] keys One for each name, if its key is a list.
local function keys_of(reconciler)
  local key = reconciler.type.conflicts and reconciler.want[reconciler.type.key]
  return tables.map(type(key) == "table" and key or { key }, function(name)
    return ("%s:%s"):format(reconciler.type.name, name)
  end)
end

---@async
---@param list moonherd.Reconciler[]
---@param names_of fun(reconciler: moonherd.Reconciler): string[]
---@param judge async fun(group: moonherd.Reconciler[], ...): moonherd.Conflict?
---@param ... any
---@return moonherd.Conflict? conflict The first among those that share a name.
local function among_groups(list, names_of, judge, ...)
  local groups = {}
  local shared = {}
  for _, reconciler in ipairs(list) do
    for _, name in ipairs(names_of(reconciler)) do
      tables.file_under(groups, name, reconciler)
      shared[#shared + 1] = #groups[name] == 2 and groups[name] or nil
    end
  end
  for _, group in ipairs(shared) do
    local conflict = judge(group, ...)
    if conflict then
      return conflict
    end
  end
end

---@param reconciler moonherd.Reconciler
---@return string[]
local function predicted_path_of(reconciler)
  return { reconciler.type.predict and reconciler.path }
end

---@param reconciler moonherd.Reconciler
---@return string[]
local function identity_of(reconciler)
  return { not reconciler.type.imperative and reconciler.item.identity or nil }
end

---@async
---@param list moonherd.Reconciler[]
---@return moonherd.Reconciler? refused The later of two that conflict.
---@return string? why
function M.find(list)
  local rehearsed = {}
  local conflict = among_groups(list, keys_of, of_one_key)
    or among_groups(list, predicted_path_of, on_one_path, rehearsed)
    or among_groups(list, identity_of, of_one_identity, rehearsed)
    or with_parents(list)
  if not conflict then
    return nil
  end
  local item = conflict.earlier.item
  local written = item.resource or {}
  local place = written.line and (" (%s:%d)"):format(written.file, written.line) or ""
  return conflict.later,
    ("it would undo %s%s on every run: %s"):format(item.title, place, conflict.why)
end

return M

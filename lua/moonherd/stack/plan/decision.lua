---Decides from the state alone what is to become of a node.
local data = require("moonherd.project.data")
local engine = require("moonherd.resource")
local ignoring = require("moonherd.stack.declare.ignoring")
local outputs = require("moonherd.stack.declare.output")
local sensitive = require("moonherd.secrets.sensitive")
local tables = require("moonherd.base.tables")

local M = {}

---Compares what is known, and counts all that is unknown as changed.
---@param node moonherd.Node
---@param old moonherd.StackEntry?
---@return table<string, moonherd.Change> changes
---@return string[] replacing
local function compare(node, old)
  local definition = node:type()
  local before = old or { type = definition.name, properties = {} }
  if node.record then
    return engine.compare(before, node.record)
  end
  local partial = engine.record({ type = definition, properties = node.known, title = "" })
  for name, value in pairs(before.properties) do
    local property = definition.properties[name]
    if partial.properties[name] == nil and not (property and property.replace) then
      partial.properties[name] = value -- The type may yet derive it from the others.
    end
  end
  for name in pairs(node.unknown) do
    partial.properties[name] = outputs.UNKNOWN_TEXT
  end
  return engine.compare(before, partial)
end

---@param node moonherd.Node
---@return table<string, moonherd.Change> changes Fit to be shown and published.
function M.shown_changes(node)
  local shown, definition = {}, node:type()
  for name, change in pairs(node.changes or {}) do
    local property = definition.properties[name]
    local is_content = name == "sha256" or property and property.content
    local is_secret = name == "env_vars"
      or sensitive.within(change.from)
      or sensitive.within(change.to)
    if node.unknown and node.unknown[name] and not node.item then
      local from = not (is_secret or is_content) and change.from or nil
      shown[name] = { from = from, to = outputs.UNKNOWN_TEXT, unknown = true }
    elseif is_secret or not node.item and node.concealed[name] then
      shown[name] = { hidden = "sensitive" }
    elseif is_content then
      shown.content = { hidden = "only its digest is kept" }
    elseif property and (name ~= definition.key or change.from) then
      shown[name] = change
    end
  end
  shown = tables.merge(shown, node.found)
  local old = node.old or node.replaces
  if shown.content and old and sensitive.within(old.properties) then
    shown.content = { hidden = "sensitive" } -- What the host has now is the old secret.
  end
  return shown
end

---@param node moonherd.Node
---@param old moonherd.StackEntry
---@return boolean
local function will_be_notified(node, old)
  return tables.find(node.watched, node.has_step) ~= nil or node:is_notified(old)
end

---@param node moonherd.Node
---@param old moonherd.StackEntry
---@return string? why It must be applied again, although it is declared as before.
local function unfinished(node, old)
  return old.pending and "it was interrupted"
    or old.failed and "it failed before"
    or old.drifted and "it has drifted"
    or old.external and "it was external"
    or node.watched and will_be_notified(node, old) and "what it watches changes"
    or nil
end

---@param node moonherd.Node
---@param old moonherd.StackEntry
---@param forced boolean?
local function against(node, old, forced)
  local definition, record = node:type(), node.record
  local whole = record
  if ignoring.ignores_content(node.declaration) then
    node.record = record and ignoring.with_content_of(record, old)
  end
  local changes, replacing = compare(node, old)
  changes = node.declaration.ignored and ignoring.filter(node.declaration, changes) or changes
  node.changes, node.note = next(changes) and changes or nil, unfinished(node, old)
  local op = (node.note or node.changes and not definition.creation_only) and "update" or "same"
  local tainted = definition.creation_only and (old.failed or old.pending)
  if
    replacing[1]
    or forced
    or tainted
    or record and not data.equal(record.identity, old.identity)
  then
    node.op, node.replaces, node.replacing, node.record = "replace", old, replacing, whole
    if not (record or old.identity or forced or tainted) then
      node.otherwise = { op = op, note = node.note }
    end
    node.note = forced and "as asked" or tainted and node.note or nil
  else
    node.op, node.old = op, old
  end
end

---A script is not run again, nor undone, for triggers that were unknown and turn out unchanged.
---This has one chance: just before the first step of its replacement.
---@async
---@param node moonherd.Node
function M.reconsider(node)
  local old, otherwise = node.replaces, node.otherwise
  node.otherwise = nil
  if old and otherwise and outputs.if_known(node.resolve, node, old) then
    if not select(2, engine.compare(old, node.record))[1] then
      node.op, node.note, node.old = otherwise.op, otherwise.note, old
      node.replaces, node.replacing, node.deletes_first = nil, nil, nil
      node.is_reprieved = true
    end
    node.item, node.record = nil, nil -- Its step resolves it, and has the policies look.
  end
end

---Gives the node its `op`, and its `old` entry or the one that it `replaces`. An entry for the same
---thing comes before one of the same name, so moving a thing between declarations removes nothing.
---@param node moonherd.Node
---@param ledger moonherd.Ledger
---@param forced boolean? It is to be replaced in any case.
function M.decide(node, ledger, forced)
  local declaration, identity =
    node.declaration, (node.record or {}).identity or node.likely_identity
  local same_thing = identity and ledger:declare(node, identity)
  local old = same_thing or node.host and ledger:named(declaration, node.host) or nil
  if not declaration.selected then
    node.op, node.old, node.frozen = old and "same" or "skip", old, true
    return node:keep_outputs()
  elseif declaration.opts.external then
    node.op, node.old = "read", same_thing or old and old.external and old or nil
  elseif not old then
    node.op, node.changes = "create", compare(node)
  else
    against(node, old, forced)
  end
  if node.old then
    ledger.claims[node.old] = node
  elseif old and node.replaces then
    -- Two cannot stand in one place, and a command's undoing would undo its successor too.
    local is_one_thing = old.identity and data.equal(old.identity, identity) and node.record ~= nil
    local wish = declaration.opts.delete_before_replace
    node.deletes_first = is_one_thing or wish or (wish == nil and not old.identity)
  end
  if node.op == "same" then
    node:keep_outputs()
  end
end

return M

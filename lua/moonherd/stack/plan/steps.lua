---The changes of an update as plain data, which events and results call its steps.
local decision = require("moonherd.stack.plan.decision")
local entries = require("moonherd.stack.state.entry")

local M = {}

---@class moonherd.StackChange
---@field op "same"|"create"|"update"|"replace"|"delete"|"read"|"discard"|"delete-replaced"
---@field name string
---@field host string? Such as "web[3]" while that host is yet to be allocated.
---@field type string
---@field resource string Such as "file /etc/motd".
---@field changes table<string, moonherd.Change>? One that only the update can tell has `unknown`.
---@field replacing string[]? The properties that force a replacement.
---@field deletes_first boolean?
---@field renamed_from string?
---@field kept string? What a delete leaves in place, and why.
---@field note string?

---@alias moonherd.StackCounts table<string, integer> By `op`.

---@param node moonherd.Node
---@return moonherd.StackChange
function M.of_node(node)
  local name = node.declaration.name
  local old = node.old or node.replaces
  return {
    op = node.op,
    name = name,
    host = node:host_label(),
    type = node:type().name,
    resource = node.index and node.place or node:title(),
    changes = node.op ~= "same" and decision.shown_changes(node) or nil,
    replacing = node.replacing,
    deletes_first = node.deletes_first or nil,
    renamed_from = old and old.name ~= name and old.name or nil,
    note = node.note,
  }
end

---@param entry moonherd.StackEntry
---@param op string
---@return moonherd.StackChange
function M.of_entry(entry, op)
  local title = entries.is_pool_host(entry) and ("%s[%d]"):format(entry.name, entry.index)
    or entry.title
  return { op = op, name = entry.name, host = entry.host, type = entry.type, resource = title }
end

---@param deletion moonherd.Deletion
---@return moonherd.StackChange
function M.of_deletion(deletion)
  local step = M.of_entry(deletion.entry, deletion.entry.external and "discard" or "delete")
  step.kept = deletion.kept
  if deletion.successor then
    step.op = "delete-replaced"
  end
  return step
end

---@param counts moonherd.StackCounts
---@param op string
function M.count(counts, op)
  counts[op] = op ~= "delete-replaced" and (counts[op] or 0) + 1 or nil
end

return M

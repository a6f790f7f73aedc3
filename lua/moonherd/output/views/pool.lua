---The pool's hosts, as sections for a person to read.
local format = require("moonherd.output.format")
local tables = require("moonherd.base.tables")

local M = {}

---@param seconds number
---@return string
local function timestamp(seconds)
  return os.date("!%Y-%m-%dT%H:%M:%SZ", math.floor(seconds)) --[[@as string]]
end

---@param host moonherd.PoolHost
---@return string
local function status(host)
  local owners = tables.pluck(host.allocations, "owner")
  return host.status
    .. (owners[1] and " (" .. table.concat(owners, ", ") .. ")" or "")
    .. (host.message and ": " .. host.message or "")
end

---@param sections moonherd.Section[]
---@return moonherd.Section[] sections Those with something to say.
local function without_empty(sections)
  return tables.filter(sections, function(section)
    return #section[2] > 0
  end)
end

---@param hosts moonherd.PoolHost[]
---@param checkpoint integer
---@return moonherd.Section[]
function M.list(hosts, checkpoint)
  local rows = tables.map(hosts, function(host)
    return { host.name, status(host) }
  end)
  return { { "Hosts", rows[1] and rows or "None" }, { "Checkpoint", tostring(checkpoint) } }
end

---@param host moonherd.PoolHost
---@return moonherd.Section[]
function M.host(host)
  local labels = tables.merge(host.labels)
  for key, left in pairs(host.available) do
    labels[key] = ("%s (%s left)"):format(labels[key], left ~= "" and left or "none")
  end
  local allocations = tables.map(host.allocations, function(it)
    local kind = it.shareable and "shared" or "exclusive"
    local ending = it.expires and timestamp(it.expires)
    local text = ("%s, %s, by %s since %s"):format(it.state, kind, it.holder, timestamp(it.since))
    return { it.owner, ending and text .. ", until " .. ending or text }
  end)
  return without_empty({
    { host.name, status(host) },
    { "Connection", format.rows(host.connection) },
    { "Labels", format.rows(labels) },
    { "Allocations", allocations },
  })
end

---@param changes moonherd.CheckedChanges
---@return moonherd.Section[]
function M.changes(changes)
  local sections = without_empty({
    { "Added", table.concat(changes.added, "\n") },
    { "Changed", table.concat(changes.changed, "\n") },
    { "Removed", table.concat(changes.removed, "\n") },
    { "Unreachable", format.rows(changes.unreachable or {}) },
  })
  return sections[1] and sections or { { "", "Nothing to change" } }
end

---@param lease moonherd.Lease
---@return moonherd.Section[]
function M.lease(lease)
  local rows = tables.map(lease.instances, function(instance)
    return { instance.hostname, instance.endpoint.ip_address }
  end)
  return { { "Owner", lease.owner }, { "Hosts", rows[1] and rows or "None" } }
end

---@param renewed { hosts: string[], expires: number? }
---@return moonherd.Section[]
function M.renewal(renewed)
  local expires = renewed.expires and timestamp(renewed.expires) or "Never"
  return { { "Hosts", table.concat(renewed.hosts, "\n") }, { "Expires", expires } }
end

return M

---Adding, changing and removing hosts. Each change is one transaction, whatever its size.
local books = require("moonherd.pool.books")
local connections = require("moonherd.pool.connection")
local errors = require("moonherd.base.errors")
local json = require("moonherd.core.json")
local records = require("moonherd.pool.records")
local stores = require("moonherd.store")
local suggest = require("moonherd.base.suggest")
local tables = require("moonherd.base.tables")

local M = {}

---@class moonherd.HostDefinition
---@field name string
---@field connection moonherd.PoolConnection?
---@field labels table<string, string|integer|boolean>?

---The names of the hosts that a change touched.
---@class moonherd.PoolChanges
---@field added string[]
---@field changed string[]
---@field removed string[]
---@field checkpoint integer

local FIELDS = { name = true, connection = true, labels = true }
local LONGEST_NAME, LONGEST_LABEL = 255, 2000 -- Bytes; a label must fit in a page of an index.

---@param format string
---@param ... any
local function refuse(format, ...)
  errors.raise("moonherd/pool-refused", format:format(...))
end

---@param key any
---@param value any
---@return string? complaint
local function check_label(key, value)
  if type(key) ~= "string" or key == "" or not stores.is_text(key) then
    return "the name of a label must be text that is not empty"
  elseif key == "_plugin" then -- Labels reach the inventory as vars, where it would be run.
    return "labels cannot come from a plugin"
  elseif type(value) ~= "string" and type(value) ~= "boolean" and math.type(value) ~= "integer" then
    return ("the label '%s' must be text"):format(key)
  elseif #key + #tostring(value) > LONGEST_LABEL or not stores.is_text(tostring(value)) then
    return ("the label '%.60s' must be UTF-8 of at most %d bytes"):format(key, LONGEST_LABEL)
  end
end

---@param host any
---@return string? complaint
---@return string? field
---@return any key Within that field.
local function check_host(host)
  if type(host) ~= "table" then
    return "it must be a map with a name"
  end
  for field in pairs(host) do
    if not FIELDS[field] then
      return ("unknown key '%s'.%s"):format(field, suggest.hint(field, FIELDS)), field
    end
  end
  local name = host.name
  if type(name) ~= "string" or name == "" then
    return "it has no name"
  elseif #name > LONGEST_NAME or not name:find("^[%w_][%w_.-]*$") then
    return "its name must be up to 255 letters, digits and _ . -", "name"
  end
  for field, check in pairs({ connection = connections.check_field, labels = check_label }) do
    if type(host[field] or {}) ~= "table" or json.is_array(host[field]) and host[field][1] then
      return ("its %s must be a map"):format(field), field
    end
    for key, value in pairs(host[field] or {}) do
      local complaint = check(key, value)
      if complaint then
        return complaint, field, key
      end
    end
  end
end

---Raises `moonherd/pool-invalid` unless these are definitions of distinct hosts.
---@param hosts any[]
---@param locate (fun(position: integer, field: string?, key: any): table)? Gives `file` and `line`.
function M.check(hosts, locate)
  local positions = {}
  for position, host in ipairs(hosts) do
    local complaint, field, key = check_host(host)
    if not complaint and positions[host.name] then
      complaint = ("the name '%s' is also that of host %d"):format(host.name, positions[host.name])
    end
    if complaint then
      local which = (locate or hosts[2]) and "host " .. position or "host"
      local details = locate and locate(position, field, key)
      errors.raise("moonherd/pool-invalid", ("Invalid %s: %s"):format(which, complaint), details)
    end
    positions[host.name] = position
  end
end

---@async
---@param runtime moonherd.Runtime
---@param hosts moonherd.HostDefinition[]
---@return moonherd.StoreCipher? cipher Only if needed, so that a pool without secrets needs no key.
local function cipher_for(runtime, hosts)
  for _, host in ipairs(hosts) do
    if host.connection and connections.has_secrets(host.connection) then
      return books.store(runtime):secrets()
    end
  end
end

---Queues what turns `old` into `host`.
---@async
---@param transaction moonherd.Transaction
---@param host moonherd.HostDefinition With its connection complete.
---@param old moonherd.PoolHost?
---@param cipher moonherd.StoreCipher?
---@return boolean differs
local function write(transaction, host, old, cipher)
  local sealed, missing = connections.seal(host.connection or {}, old and old.connection, cipher)
  if missing then
    refuse(
      "This pool has no stored %s for '%s'; give it, or a plugin reference",
      missing,
      host.name
    )
  end
  local name, labels, connection = host.name, host.labels or {}, json.encode(sealed)
  local differs = not old or connection ~= json.encode(old.connection)
  if differs then
    local upsert = [[INSERT INTO pool_hosts (name, connection) VALUES (?, ?)
      ON CONFLICT (name) DO UPDATE SET connection = excluded.connection]]
    transaction:queue(upsert, name, connection)
  end
  local old_labels = old and old.labels or {}
  for key, value in pairs(old_labels) do
    if labels[key] == nil or tostring(labels[key]) ~= value then
      differs = true
      transaction:queue("DELETE FROM pool_labels WHERE host = ? AND label = ?", name, key)
    end
  end
  for key, value in pairs(labels) do
    if old_labels[key] ~= tostring(value) then
      differs = true
      transaction:queue("INSERT INTO pool_labels VALUES (?, ?, ?)", name, key, tostring(value))
    end
  end
  return differs
end

---@param transaction moonherd.Transaction
---@param host moonherd.PoolHost
local function remove(transaction, host)
  if host.allocations[1] then
    local owner = host.allocations[1].owner
    refuse("Cannot remove '%s': it is allocated to '%s'. Nothing was changed", host.name, owner)
  end
  transaction:queue("DELETE FROM pool_hosts WHERE name = ?", host.name)
end

---@async
---@param runtime moonherd.Runtime
---@param given moonherd.HostDefinition[] What may hold new secrets.
---@param plan async fun(transaction: moonherd.Transaction): moonherd.HostDefinition[], table<string, moonherd.PoolHost> Gives what is to be in place of what.
---@return moonherd.PoolChanges
local function replace(runtime, given, plan)
  local cipher = cipher_for(runtime, given)
  local changes = books.change(runtime, function(transaction)
    local hosts, before = plan(transaction)
    local added, changed, removed = json.array(), json.array(), json.array()
    for _, host in ipairs(hosts) do
      if write(transaction, host, before[host.name], cipher) then
        table.insert(before[host.name] and changed or added, host.name)
      end
      before[host.name] = nil
    end
    for i, name in ipairs(tables.sorted_keys(before)) do
      remove(transaction, before[name])
      removed[i] = name
    end
    local step = (added[1] or changed[1] or removed[1]) and 1 or 0
    local advance = "UPDATE pool_checkpoint SET number = number + ? RETURNING number"
    local checkpoint = transaction:query(advance, step)[1].number
    return { added = added, changed = changed, removed = removed, checkpoint = checkpoint }
  end)
  for _, it in ipairs({ { "add", "added" }, { "change", "changed" }, { "remove", "removed" } }) do
    if runtime:is_noop() and changes[it[2]][1] then
      books.show_skipped(runtime, ("%s %s"):format(it[1], table.concat(changes[it[2]], ", ")))
    end
  end
  return changes
end

---@param host moonherd.HostDefinition
---@return moonherd.HostDefinition
local function completed(host)
  return tables.merge(host, { connection = connections.complete(host.name, host.connection or {}) })
end

---@param hosts { name: string }[]
---@return string[]
local function names_of(hosts)
  return tables.map(hosts, function(host)
    return host.name
  end)
end

---@async
---@param runtime moonherd.Runtime
---@param hosts moonherd.HostDefinition[]
---@param refresh boolean? Whether a host that is there takes the new labels, rather than failing.
---@return moonherd.PoolChanges
function M.add(runtime, hosts, refresh)
  M.check(hosts)
  return replace(runtime, hosts, function(transaction)
    local before = records.load(transaction, names_of(hosts))
    local after = tables.map(hosts, function(host)
      local old = before[host.name]
      if old and not (refresh and old.connection.inventory) then
        refuse("The pool already has a host '%s'", host.name)
      end
      return tables.merge(
        completed(host),
        { labels = tables.merge(old and old.labels, host.labels) }
      )
    end)
    return after, before
  end)
end

---@async
---@param runtime moonherd.Runtime
---@param changes moonherd.HostDefinition A label that is `false` is removed.
---@return moonherd.PoolChanges
function M.update(runtime, changes)
  M.check({ changes })
  return replace(runtime, { changes }, function(transaction)
    local name = changes.name
    local old = records.get(transaction, { name })[1]
    local labels = tables.merge(old.labels)
    for key, value in pairs(changes.labels or {}) do
      labels[key] = value or nil
    end
    local connection = connections.complete(name, changes.connection or {}, old.connection)
    return { { name = name, connection = connection, labels = labels } }, { [name] = old }
  end)
end

---@async
---@param runtime moonherd.Runtime
---@param names string[]
---@return moonherd.PoolChanges
function M.remove(runtime, names)
  return replace(runtime, {}, function(transaction)
    local before = {}
    for _, host in ipairs(records.get(transaction, names)) do
      before[host.name] = host
    end
    return {}, before
  end)
end

---@async
---@param runtime moonherd.Runtime
---@param hosts moonherd.HostDefinition[] Already checked.
---@param checkpoint integer?
---@return moonherd.PoolChanges
function M.apply(runtime, hosts, checkpoint)
  return replace(runtime, hosts, function(transaction)
    local before, now = records.load(transaction)
    if checkpoint == 0 and next(before) then
      refuse("The pool is not empty, as checkpoint 0 requires. Nothing was changed")
    elseif checkpoint and checkpoint ~= 0 and checkpoint ~= now then
      refuse("The pool is at checkpoint %d, not %d. Nothing was changed", now, checkpoint)
    end
    return tables.map(hosts, completed), before
  end)
end

return M

---Keeps one machine from having an owner under each of two names. A second name is refused when it
---is added. Names can come to mean one machine later, so each allocation looks again.
local addresses = require("moonherd.pool.hosts.addresses")
local database = require("moonherd.pool.database")
local errors = require("moonherd.base.errors")
local json = require("moonherd.core.json")
local tables = require("moonherd.base.tables")

local M = {}

local UNRECORDED = [[
  SELECT name, connection FROM pool_hosts
  WHERE NOT EXISTS (SELECT 1 FROM pool_addresses WHERE host = name)]]
local TWINS = [[
  SELECT ours.host, theirs.host AS twin, ours.address
  FROM pool_addresses ours
  JOIN pool_addresses theirs ON theirs.address = ours.address AND theirs.host <> ours.host]]
local TWINS_OF = TWINS .. " WHERE %s ORDER BY ours.host, ours.address"
-- Of two names that one request has booked, the first stays.
local TWINS_IN_USE = TWINS
  .. [[

  JOIN pool_allocations booked ON booked.host = ours.host
  JOIN pool_allocations other ON other.host = theirs.host
  WHERE booked.owner = ? AND booked.state <> 'started'
    AND (other.owner <> booked.owner OR other.state = 'started' OR other.host < booked.host)]]

---Looks up these hosts, and those of the pool that never have been. Call it before a transaction.
---@async
---@param runtime moonherd.Runtime
---@param hosts (moonherd.HostDefinition|moonherd.PoolHost)[] With their connections complete.
---@return moonherd.PoolAddresses
function M.locate(runtime, hosts)
  local list = tables.merge(hosts)
  local is_given = tables.set(tables.pluck(hosts, "name"))
  for _, row in ipairs(database.store(runtime):query(UNRECORDED)) do
    if not is_given[row.name] then
      table.insert(list, { name = row.name, connection = json.decode(row.connection) })
    end
  end
  return addresses.find(runtime, list)
end

---Raises `moonherd/pool-refused` if another host has an address of one of these.
---@async
---@param transaction moonherd.Transaction With their addresses recorded.
---@param names string[]
function M.refuse(transaction, names)
  local statements = database.select(TWINS_OF, "ours.host", names)
  for _, rows in ipairs(names[1] and transaction:batch(statements) or {}) do
    local row = rows[1]
    if row then
      local msg = "'%s' and '%s' are one machine, at %s, which could then have two owners. "
        .. "Nothing was changed"
      local address = row.address:gsub(" behind .*", " behind a jump host")
      errors.raise("moonherd/pool-refused", msg:format(row.twin, row.host, address))
    end
  end
end

---@async
---@param transaction moonherd.Transaction
---@param owner string
---@return table<string, string> why By each host that the owner has booked but must not get.
function M.in_use(transaction, owner)
  local why = {}
  for _, row in ipairs(transaction:query(TWINS_IN_USE, owner)) do
    why[row.host] = ("'%s' is the same machine as '%s', which is in use"):format(row.host, row.twin)
  end
  return why
end

return M

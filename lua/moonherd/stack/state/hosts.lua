---Finds the hosts that entries are on. The pool is asked each time who has what, so that a host
---that was released behind the stack's back, and may be another's by now, is never touched.
local errors = require("moonherd.base.errors")
local tables = require("moonherd.base.tables")

---@class moonherd.HeldHost
---@field target moonherd.Target
---@field instance moonherd.PoolInstance
---@field terms string?

---@class moonherd.StackHosts
---@field private runtime moonherd.Runtime
---@field private owners table<string, table<integer, moonherd.HeldHost>>
---@field private named table<string, moonherd.Target>
---@field private addresses table<moonherd.Target, string>
local Hosts = {}
Hosts.__index = Hosts

---@param runtime moonherd.Runtime
---@return moonherd.StackHosts
function Hosts.new(runtime)
  return setmetatable({ runtime = runtime, owners = {}, named = {}, addresses = {} }, Hosts)
end

---@async
---@param owner string
---@param afresh boolean?
---@return table<integer, moonherd.HeldHost> held By index.
function Hosts:held(owner, afresh)
  if afresh or not self.owners[owner] then
    local booking, runtime = require("moonherd.pool.allocation"), self.runtime
    local store, held = require("moonherd.pool.database").store(runtime), {}
    local bookings = booking.owned(store, owner)
    local hosts = require("moonherd.pool.hosts.records").get(store, tables.pluck(bookings, "host"))
    for i, host in ipairs(hosts) do
      local target = require("moonherd.pool.hosts.targets").get(runtime, host)
      local instance = require("moonherd.pool.allocation.instance").new(bookings[i], host, target)
      held[instance.index] = { target = target, instance = instance, terms = bookings[i].terms }
    end
    self.owners[owner] = held
  end
  return self.owners[owner]
end

---@async
---@param entry moonherd.StackEntry
---@return boolean lost Whether the pool no longer holds its host for the stack.
function Hosts:is_lost(entry)
  if not (entry.owner and entry.host) then
    return false
  end
  local held = self:held(entry.owner)[entry.index]
  return not held or held.instance.hostname ~= entry.host
end

---@async
---@param target moonherd.Target
---@return string
function Hosts:address(target)
  if not self.addresses[target] then
    local host = target.transport ~= "local" and target.host or ""
    local port = target.port or target.transport == "ssh" and 22
    self.addresses[target] = ("%s://%s%s"):format(
      target.transport,
      host,
      port and ":" .. port or ""
    )
    self.named[target.safe_name] = target
  end
  return self.addresses[target]
end

---Raises if the name now leads elsewhere: what the stack made on one machine may be another's there.
---@async
---@param entry moonherd.StackEntry One that is not lost.
---@return moonherd.Target
function Hosts:target(entry)
  if entry.owner then
    return self:held(entry.owner)[entry.index].target
  end
  local target = self.named[entry.host] or self.runtime.inventory:get_target(entry.host)
  if self:address(target) ~= entry.address then
    local msg = "'%s' was made on %s at %s, but that name now means %s. Put the host back in the "
      .. "inventory, or, if it is gone for good, use 'stack forget'"
    msg = msg:format(entry.name, entry.host, entry.address, self:address(target))
    errors.raise("moonherd/stack-host-moved", msg, { host = entry.host })
  end
  return target
end

---@param properties table Of a `std.hosts`.
---@param owner string
---@param count integer
---@return moonherd.AllocateOpts
function Hosts.request(properties, owner, count)
  return tables.merge(properties, { owner = owner, count = count, resize = true, keep = true })
end

return Hosts

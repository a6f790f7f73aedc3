---Gives hosts back. Deleting an allocation is all it takes to restore what it consumed.
local booking = require("moonherd.pool.booking")
local books = require("moonherd.pool.books")
local fiber = require("moonherd.fiber")
local health = require("moonherd.pool.health")
local instances = require("moonherd.pool.instance")
local json = require("moonherd.core.json")
local records = require("moonherd.pool.records")
local tables = require("moonherd.base.tables")

---@async
---@param runtime moonherd.Runtime
---@param names string[]
local function check(runtime, names)
  health.check(runtime, (records.list(books.store(runtime), names)))
end

---@async
---@param runtime moonherd.Runtime
---@param owner string
---@param opts { only: (fun(booking: moonherd.Booking): any)?, check: boolean? }
---@return string[] names Of the hosts that were released.
return function(runtime, owner, opts)
  local noop = runtime:is_noop()
  local released = books.change(runtime, function(transaction)
    local held = booking.owned(transaction, owner)
    held = opts.only and tables.filter(held, opts.only) or held
    for _, it in ipairs(noop and {} or held) do
      booking.given_back(runtime)[it.lease] = true
      instances.announce(runtime, "deleting", owner, it.instance, it.host)
      transaction:queue("DELETE FROM pool_allocations WHERE owner = ? AND host = ?", owner, it.host)
    end
    return held
  end)
  local names = json.array(booking.hosts_of(released))
  if noop and names[1] then
    books.show_skipped(runtime, ("release %s from '%s'"):format(table.concat(names, ", "), owner))
  elseif names[1] then
    for _, it in ipairs(released) do
      instances.announce(runtime, "deleted", owner, it.instance, it.host)
    end
    if opts.check ~= false then
      local checked, err = fiber.try(check, runtime, names)
      if not checked then
        runtime.events:log("warn", "The released hosts could not be tested: " .. err.msg)
      end
    end
  end
  return names
end

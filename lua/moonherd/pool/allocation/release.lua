---Gives hosts back. Deleting an allocation is all it takes to restore what it consumed.
local booking = require("moonherd.pool.allocation")
local books = require("moonherd.pool.database")
local fiber = require("moonherd.fiber")
local health = require("moonherd.pool.hosts.health")
local instances = require("moonherd.pool.allocation.instance")
local json = require("moonherd.core.json")
local records = require("moonherd.pool.hosts.records")
local tables = require("moonherd.base.tables")

---@async
---@param runtime moonherd.Runtime
---@param names string[]
local function check(runtime, names)
  health.check(runtime, (records.list(books.store(runtime), names)))
end

---@class moonherd.ReleaseOpts
---@field only (fun(booking: moonherd.Booking): any)? Chooses among the owner's hosts.
---@field check boolean? False tests no connection afterwards.
---@field silent boolean? A dry run does not say what it would release.

---@async
---@param runtime moonherd.Runtime
---@param owner string
---@param opts moonherd.ReleaseOpts
---@return string[] names Of the hosts that were released.
return function(runtime, owner, opts)
  local noop, released, seen = runtime:is_noop(), {}, {}
  -- What an earlier try deleted counts, as its commit may have gone through unanswered.
  local ok, err = fiber.try(books.patiently, runtime, books.change, runtime, function(transaction)
    local held = booking.owned(transaction, owner)
    for _, it in ipairs(opts.only and tables.filter(held, opts.only) or held) do
      transaction:queue("DELETE FROM pool_allocations WHERE owner = ? AND host = ?", owner, it.host)
      if not seen[it.host] then
        released[#released + 1], seen[it.host] = it, true
        if not noop then
          booking.given_back(runtime)[it.lease] = true
          instances.announce(runtime, "deleting", owner, it.instance, it.host)
        end
      end
    end
  end)
  if not ok then
    err.msg = ("'%s' may still hold hosts: %s"):format(owner, err.msg)
    error(err)
  end
  local names = json.array(tables.pluck(released, "host"))
  if noop and names[1] and not opts.silent then
    books.show_skipped(runtime, ("release %s from '%s'"):format(table.concat(names, ", "), owner))
  elseif names[1] and not noop then
    for _, it in ipairs(released) do
      instances.announce(runtime, "deleted", owner, it.instance, it.host)
    end
    if opts.check ~= false then
      local checked, why = fiber.try(check, runtime, names)
      if not checked then
        runtime.events:log("warn", "The released hosts could not be tested: " .. why.msg)
      end
    end
  end
  return names
end

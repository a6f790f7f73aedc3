---The requests that wait for hosts, in order, across controllers.
---
---A waiter's row names the hosts that it could use, and no later request gets those. The row
---expires unless its waiter keeps trying, so one that is killed or suspended holds nobody up for long.
local capacity = require("moonherd.pool.allocation.capacity")
local closer = require("moonherd.base.closer")
local database = require("moonherd.pool.database")
local fiber = require("moonherd.fiber")
local notifications = require("moonherd.store.notifications")
local placement = require("moonherd.pool.allocation.placement")
local tables = require("moonherd.base.tables")

local M = {}

---A request's place. It outlasts the row, so a waiter that was only slow gets its place back.
---@class moonherd.QueuePlace
---@field id string
---@field ticket integer? Lower ones are served first.
---@field wakeups integer? The pool's count of them, as of the last try.
---@field has_row boolean?

local RETRY_SECONDS = 1.5
local LIFE_MS = 6000

local STATE = [[
  SELECT wakeups, now_ms() AS now, (SELECT max(ticket) FROM pool_waiters) AS last
  FROM pool_checkpoint]]
local AHEAD = "SELECT DISTINCT hosts FROM pool_waiters WHERE ticket < ? AND expires > now_ms()"
local PROLONG = "UPDATE pool_waiters SET expires = now_ms() + ? WHERE id = ?"
-- A fresh row is left alone, so that most tries write nothing.
local JOIN = [[
  INSERT INTO pool_waiters VALUES (?, ?, ?, now_ms() + ?)
  ON CONFLICT (id) DO UPDATE SET hosts = excluded.hosts, expires = excluded.expires
  WHERE pool_waiters.hosts <> excluded.hosts OR pool_waiters.expires < excluded.expires - 1000]]

---Gives the hosts that are kept for earlier requests. The first call gives the claim its ticket.
---@async
---@param transaction moonherd.Transaction
---@param claim moonherd.PoolClaim
---@param held moonherd.Booking[]
---@return table<string, true> names
function M.reserved(transaction, claim, held)
  local place = claim.place
  local results = transaction:batch({ { STATE }, { AHEAD, place.ticket or math.maxinteger } })
  local state = results[1][1]
  place.ticket = place.ticket or math.max(state.now, (state.last or 0) + 1)
  place.wakeups = state.wakeups
  local reserved = {}
  for _, waiter in ipairs(results[2]) do
    local wanted = tables.set(capacity.split(waiter.hosts))
    -- An owner that grows cannot wait for a request that may be waiting for it.
    local waits_for_us = tables.find(held, function(booking)
      return booking.state == "started" and wanted[booking.host]
    end)
    for name in pairs(waits_for_us and {} or wanted) do
      reserved[name] = true
    end
  end
  return reserved
end

---Takes or keeps the claim's place. A request that even an idle pool could not meet reserves nothing.
---@async
---@param transaction moonherd.Transaction
---@param claim moonherd.PoolClaim
---@param failures table<string, string> The hosts that it found unusable.
function M.join(transaction, claim, failures)
  local request = claim.request
  local survey = placement.survey(transaction, request.filters, false)
  local usable = tables.filter(survey.matching, function(name)
    local trouble = survey.trouble[name]
    return not failures[name] and (not trouble or trouble == "error" and request.check)
  end)
  local working = tables.filter(usable, function(name)
    return not survey.trouble[name]
  end)
  local hosts = #working >= request.count and table.concat(usable, ",") or ""
  transaction:queue("DELETE FROM pool_waiters WHERE expires <= now_ms()")
  transaction:queue(JOIN, claim.place.id, claim.place.ticket, hosts, LIFE_MS)
  claim.place.has_row = true
end

---@async
---@param transaction moonherd.Transaction
---@param claim moonherd.PoolClaim
function M.leave(transaction, claim)
  if claim.place.has_row then
    transaction:queue("DELETE FROM pool_waiters WHERE id = ?", claim.place.id)
    database.wake_waiters(claim.runtime, transaction)
  end
end

---Keeps the claim's row alive while it tests hosts, which may take longer than a row lasts.
---@param claim moonherd.PoolClaim
---@return table closer
function M.keep_place(claim)
  local store = database.store(claim.runtime)
  ---@async
  local keeper = fiber.start({ name = "a place in the pool's queue", daemon = true }, function()
    while claim.place.has_row do
      fiber.sleep(RETRY_SECONDS)
      local statements = { { PROLONG, LIFE_MS, claim.place.id } }
      fiber.try(store.write, store, "pool", statements, { durable = false })
    end
  end)
  ---@async
  return closer(function()
    fiber.stop_all({ keeper })
  end)
end

---@return moonherd.Limit
local function new_turn()
  return fiber.limit(1)
end

---Returns when the claim should try again: after a change, or in time to keep its place.
---@async
---@param claim moonherd.PoolClaim
---@param deadline number
function M.wait(claim, deadline)
  local store = database.store(claim.runtime)
  local due = math.min(deadline, fiber.now() + RETRY_SECONDS)
  local turn = claim.runtime:part(new_turn)
  local has_turn, held = fiber.within(math.max(due - fiber.now(), 0), turn.acquire, turn)
  local _ <close> = has_turn and held or nil
  while has_turn and fiber.now() < due do
    if store:query("SELECT wakeups FROM pool_checkpoint")[1].wakeups ~= claim.place.wakeups then
      return
    end
    notifications.wait(store, math.max(due - fiber.now(), 0))
  end
end

return M

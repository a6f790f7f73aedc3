---Keeps a lease's ttl from running out, and stops the work on its hosts if it does run out.
local allocation = require("moonherd.pool.allocation")
local closer = require("moonherd.base.closer")
local database = require("moonherd.pool.database")
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local placement = require("moonherd.pool.allocation.placement")
local scopes = require("moonherd.fiber.scope")
local tables = require("moonherd.base.tables")

---@class moonherd.Renewal
---@field private claim moonherd.PoolClaim
---@field private ttl number
---@field private safe_until number Nobody else can be given the hosts before this.
---@field private held table<string, true> As of the last renewal.
---@field private guards table<moonherd.Target, function>
---@field private steps table<moonherd.Scope, string[]> Those that have started, with their hosts.
---@field private turn moonherd.Limit
---@field private renewer moonherd.Future
local Renewal = {}
Renewal.__index = Renewal

local CONFIRM_SECONDS = 10

-- Expired rows are not deleted first: a row that is still there has not been given to anyone else.
local RENEW = [[UPDATE pool_allocations
  SET expires = CASE WHEN expires IS NOT NULL THEN now_ms() + ? END
  WHERE owner = ? AND lease = ? RETURNING host]]

---@param owner string
---@param hosts string[]
---@return moonherd.Error
function Renewal.loss(owner, hosts)
  local msg = "The lease of '%s' ran out or was released, so %s may now be someone else's"
  msg = msg:format(owner, placement.first_few(hosts))
  return errors.new("moonherd/pool-lease-lost", msg, { owner = owner, hosts = hosts })
end

---@async
---@private
---@param only_if_overdue boolean?
function Renewal:renew(only_if_overdue)
  local _ <close> = self.turn:acquire()
  local claim = self.claim
  local began = fiber.wall_clock()
  if only_if_overdue and began < self.safe_until then
    return
  end
  local expected = tables.sorted_keys(self.held)
  local statement = { RENEW, math.ceil(self.ttl * 1000), claim.owner, claim.token }
  -- It need not be durable, as a power cut that undoes it ends this process too.
  local rows = database.store(claim.runtime):write("pool", { statement }, { durable = false })[1]
  local found = tables.set(tables.pluck(rows, "host"))
  local lost = {}
  for _, name in ipairs(expected) do
    if self.held[name] and not found[name] then
      lost[#lost + 1] = name
      self.held[name] = nil
    end
  end
  self.safe_until = began + self.ttl
  if lost[1] and not allocation.given_back(claim.runtime)[claim.token] then
    claim.runtime.events:log("error", Renewal.loss(claim.owner, lost).msg)
  end
end

---@private
---@param name string
---@return boolean
function Renewal:has(name)
  return self.held[name] == true and fiber.wall_clock() < self.safe_until
end

---@private
function Renewal:stop_lost_steps()
  for scope, names in pairs(self.steps) do
    local lost = tables.filter(names, function(name)
      return not self:has(name)
    end)
    if lost[1] and not scope.left then
      scopes.cancel(scope, Renewal.loss(self.claim.owner, lost))
    end
  end
end

---An attempt to renew ends with the ttl at the latest, so that steps are stopped in time. A process
---that was suspended for longer asks the store first, as the hosts may still be its own.
---@async
---@private
function Renewal:keep_renewing()
  local pause = self.ttl / 3
  while true do
    fiber.sleep(pause)
    local left = self.safe_until - fiber.wall_clock()
    local ok, answer =
      fiber.try(fiber.within_clock, left > 0 and left or CONFIRM_SECONDS, self.renew, self)
    pause = self.ttl / 3
    left = self.safe_until - fiber.wall_clock()
    if not (ok and answer) then
      local msg = "The lease of '%s' could not be renewed: %s"
      local why = ok and "the store did not answer" or answer.msg
      self.claim.runtime.events:log("warn", msg:format(self.claim.owner, why))
      if left < pause then
        fiber.sleep(left)
      end
    end
    self:stop_lost_steps()
  end
end

---Raises unless the host is still ours. It asks the store only if renewals have been missed.
---@async
---@private
---@param name string
function Renewal:confirm(name)
  if self.held[name] and fiber.wall_clock() >= self.safe_until then
    fiber.try(fiber.within, CONFIRM_SECONDS, self.renew, self, true)
  end
  if not self:has(name) then
    error(Renewal.loss(self.claim.owner, { name }))
  end
end

---Lets steps run on the target only while the lease has its host.
---@param target moonherd.Target
---@param name string
function Renewal:guard(target, name)
  ---@async
  local function guard(scope)
    self:confirm(name)
    tables.file_under(self.steps, scope, name)
  end
  self.held[name] = true
  self.guards[target] = guard
  target.guard = guard
end

---As `guard`, for a host that the lease may not keep.
---@param target moonherd.Target One that is not used afterwards.
---@param name string
---@return table closer
function Renewal:guard_briefly(target, name)
  self:guard(target, name)
  return closer(function()
    self.held[name] = nil
  end)
end

---@async
function Renewal:stop()
  for target, guard in pairs(self.guards) do
    if target.guard == guard then
      target.guard = nil
    end
  end
  fiber.stop_all({ self.renewer })
end

---Call it before the hosts are booked, since testing them may take longer than the ttl.
---@param claim moonherd.PoolClaim
---@param ttl number
---@return moonherd.Renewal
function Renewal.start(claim, ttl)
  local self = setmetatable({
    claim = claim,
    ttl = ttl,
    safe_until = fiber.wall_clock() + ttl,
    held = {},
    guards = {},
    steps = setmetatable({}, { __mode = "k" }),
    turn = fiber.limit(1),
  }, Renewal)
  self.renewer = fiber.start({ name = "lease renewal", daemon = true }, self.keep_renewing, self)
  return self
end

return Renewal

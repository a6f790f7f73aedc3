---The hosts that `--limit` and `--exclude` leave out. They are not connected to, and their entries
---stay as they are.
local errors = require("moonherd.base.errors")
local suggest = require("moonherd.base.suggest")
local tables = require("moonherd.base.tables")

---@class moonherd.StackLimit
---@field is_pattern boolean The instance has a `limit`.
---@field private inventory moonherd.Inventory
---@field private excluded table<string, true>
---@field private targets table<string, moonherd.Target>
---@field private verdicts table<string, boolean> By each host that was asked about: whether it is left out.
local Limit = {}
Limit.__index = Limit

---@param runtime moonherd.Runtime
---@param excluded string[]?
---@return moonherd.StackLimit
function Limit.new(runtime, excluded)
  return setmetatable({
    is_pattern = runtime.config.limit ~= nil,
    inventory = runtime.inventory,
    excluded = tables.set(excluded or {}),
    targets = {},
    verdicts = {},
  }, Limit)
end

---A pattern names only the inventory's hosts, so it leaves out all others.
---@async
---@param host string? nil for one that is still in the pool.
---@param target moonherd.Target? Where the caller has it.
---@return boolean
function Limit:leaves_out(host, target)
  if not host then
    return false
  end
  local is_left_out = self.excluded[host] or false
  if self.is_pattern and not is_left_out then
    target = target or self.targets[host] or self.inventory:load().targets[host]
    self.targets[host] = target
    is_left_out = not target or target.detached or not self.inventory.limits:allows(target)
  end
  self.verdicts[host] = is_left_out
  return is_left_out
end

---@async
---@param list moonherd.StackEntry[]
---@return moonherd.StackEntry[] within
function Limit:filter(list)
  ---@async
  return tables.filter(list, function(entry)
    return not self:leaves_out(entry.host)
  end)
end

---Raises if the update would take or replace a host of the pool that is left out.
---@async
---@param node moonherd.Node
function Limit:check_pool_host(node)
  local is_replaced = node.replaces and self:leaves_out(node.replaces.host)
  if is_replaced or self.is_pattern and node:has_step() then
    local msg = "%s is to be %s, which is outside the limit of this update"
    local what = node.replaces and "replaced" or "taken from the pool"
    errors.raise("moonherd/stack-target", msg:format(node.place, what))
  end
end

---The pool does not know what is excluded, so its choice is checked, in the plan and in the update.
---@param place string
---@param host string
function Limit:check_allocation(place, host)
  if self.excluded[host] then
    local msg = "The pool gives %s for %s, but it is excluded. Quarantine it in the pool"
    errors.raise("moonherd/stack-target", msg:format(host, place))
  end
end

---@return string[] hosts Those that have been left out so far.
function Limit:left_out()
  return tables.filter(tables.sorted_keys(self.verdicts), function(host)
    return self.verdicts[host]
  end)
end

---Call it once all is planned. A misspelt name would let the update reach the host that was meant.
function Limit:check_names()
  for _, host in ipairs(tables.sorted_keys(self.excluded)) do
    if self.verdicts[host] == nil then
      local msg = "The stack has no host '%s' to exclude.%s"
      errors.raise("moonherd/stack-target", msg:format(host, suggest.hint(host, self.verdicts)))
    end
  end
end

return Limit

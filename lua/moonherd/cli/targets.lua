---From `--targets`, `--rerun`, `--where` and `--shard` to targets.
local tables = require("moonherd.base.tables")

local M = {}

---Deals the targets out by name, so that machines with one inventory agree whatever its order.
---@param targets moonherd.Target[]
---@param shard { index: integer, count: integer }
---@return moonherd.Target[]
local function deal(targets, shard)
  local names = tables.map(targets, function(target)
    return target.name
  end)
  table.sort(names)
  local ours = {}
  for i = shard.index, #names, shard.count do
    ours[names[i]] = true
  end
  return tables.filter(targets, function(target)
    return ours[target.name]
  end)
end

---@param call moonherd.Call
---@return boolean given Whether a flag chooses targets.
function M.given(call)
  local given = call.flags
  return (given.targets or given.rerun or given.where or given.shard) ~= nil
end

---@async
---@param call moonherd.Call
---@param default string?
---@return moonherd.Target[]
function M.choose(call, default)
  local given = call.flags
  if given.targets and given.rerun then
    call.refuse("Only one targeting option can be given: '--targets' or '--rerun'.")
  end
  local spec = given.rerun and require("moonherd.cli.rerun").read(call, given.rerun)
    or given.targets and table.concat(given.targets, ",")
    or default
    or call.refuse("Command requires a targeting option: '--targets' or '--rerun'.")
  local targets = call.runtime.inventory:get_targets(spec)
  for _, filter in ipairs(given.where or {}) do
    targets = call.herd.get_targets(targets, { where = filter })
  end
  return given.shard and deal(targets, given.shard) or targets
end

return M

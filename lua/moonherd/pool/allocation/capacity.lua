---What allocations consume. Labels keep a host's totals; what is left is always worked out.
local quantity = require("moonherd.pool.filter.quantity")
local tables = require("moonherd.base.tables")
local text = require("moonherd.base.text")

local M = {}

M.CPUS = "host.num_cpus"
M.MEMORY = "host.mem_size"
M.DISK = "host.disk_size"
M.RESOURCE = "host.resource."

---By label: a count of CPUs or bytes, or the ids of a resource such as GPUs.
---@alias moonherd.Taken table<string, integer|string[]>

---@param label string
---@return string[] items What is between its commas, without repeats.
function M.split(label)
  local items = {}
  local seen = { [""] = true }
  for field in label:gmatch("[^,]+") do
    local item = text.trim(field)
    if not seen[item] then
      items[#items + 1] = item
      seen[item] = true
    end
  end
  return items
end

---Adds one allocation's share to a host's sum.
---@param sum moonherd.Taken
---@param taken moonherd.Taken
function M.add(sum, taken)
  for key, amount in pairs(taken) do
    if type(amount) == "table" then
      sum[key] = tables.extend(sum[key] --[[@as string[] ]] or {}, amount)
    else
      sum[key] = (sum[key] or 0) + amount
    end
  end
end

---@param key string
---@param total string The label.
---@param taken (integer|string[])?
---@return string left The label as it would read with that much less; never below zero.
function M.left(key, total, taken)
  if not taken then
    return total
  elseif type(taken) == "table" then
    local gone = tables.set(taken)
    local ids = tables.filter(M.split(total), function(id)
      return not gone[id]
    end)
    return table.concat(ids, ",")
  end
  local whole = (key == M.CPUS and quantity.number or quantity.bytes)(total)
  if not whole then
    return total
  end
  local left = math.max(whole - taken, 0)
  if key == M.CPUS or not math.tointeger(left) then
    return tostring(math.tointeger(left) or left)
  end
  return quantity.format_bytes(math.floor(left), total:find("[iI]") ~= nil)
end

---@param label string The ids that are left.
---@param wanted integer|string[] How many, or which.
---@return string[]? ids nil if they are not all there.
function M.pick(label, wanted)
  local ids = M.split(label)
  if type(wanted) == "number" then
    return #ids >= wanted and table.move(ids, 1, wanted, 1, {}) or nil
  end
  ---@cast wanted string[]
  local present = tables.set(ids)
  for _, id in ipairs(wanted) do
    if not present[id] then
      return nil
    end
  end
  return wanted
end

return M

---Labels from what a host says about itself.
local capacity = require("moonherd.pool.allocation.capacity")
local quantity = require("moonherd.pool.filter.quantity")

---@param value any
---@return string?
local function lower(value)
  return type(value) == "string" and value:lower() or nil
end

---@param bytes integer?
---@return string? size In whole MiB.
local function size(bytes)
  return bytes and bytes > 0 and quantity.format_bytes(bytes >> 20 << 20, true) or nil
end

---@param facts table As `herd.facts` gives them.
---@return table<string, string|integer> labels
return function(facts)
  local system = facts.os or {}
  local root
  for _, disk in ipairs(facts.disks or {}) do
    root = disk.mount == "/" and disk.size or root
  end
  return {
    [capacity.CPUS] = facts.cpus,
    [capacity.MEMORY] = size(facts.installed_memory or facts.memory),
    [capacity.DISK] = size(root),
    ["os.type"] = lower(facts.kernel),
    ["os.architecture"] = lower(facts.architecture),
    ["os.distribution"] = lower(system.name),
    ["os.version"] = lower((system.release or {}).full),
  }
end

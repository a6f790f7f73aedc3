---Labels from what a host says about itself.
local capacity = require("moonherd.pool.capacity")
local quantity = require("moonherd.pool.quantity")

---@param value any
---@param ... string
---@return any
local function dig(value, ...)
  for _, key in ipairs({ ... }) do
    value = type(value) == "table" and value[key] or nil
  end
  return value
end

---@param value any
---@return string?
local function word(value)
  local is_word = type(value) == "string" and value ~= "" or math.type(value) == "integer"
  return is_word and tostring(value) or nil
end

---@param value any
---@return string?
local function lower(value)
  return word(value) and tostring(value):lower()
end

---@param bytes any
---@return string?
local function size(bytes)
  return math.type(bytes) == "integer" and quantity.format_bytes(bytes >> 20 << 20, true) or nil
end

---@param facts table
---@return table<string, string> labels
return function(facts)
  return {
    [capacity.CPUS] = word(dig(facts, "processors", "count")),
    [capacity.MEMORY] = size(dig(facts, "memory", "system", "total_bytes")),
    [capacity.DISK] = size(dig(facts, "mountpoints", "/", "size_bytes")),
    ["host.cpu_frequency"] = word(dig(facts, "processors", "speed")),
    ["os.type"] = lower(facts.kernel),
    ["os.architecture"] = word(dig(facts, "os", "architecture")),
    ["os.distribution"] = lower(dig(facts, "os", "name")),
    ["os.version"] = word(dig(facts, "os", "release", "full")),
    private_address = word(dig(facts, "networking", "ip")),
  }
end

---What is asked of the pool, checked and turned into filters and amounts.
local capacity = require("moonherd.pool.allocation.capacity")
local errors = require("moonherd.base.errors")
local filter = require("moonherd.pool.filter")
local options = require("moonherd.schema.options")
local quantity = require("moonherd.pool.filter.quantity")
local tables = require("moonherd.base.tables")

local M = {}

---@class moonherd.PoolRequest
---@field filters moonherd.Filter[]
---@field amounts table<string, integer> What each host gives, by label.
---@field resources table<string, integer|string[]>
---@field terms string The same for two requests that ask the same of each host.
---@field count integer
---@field shareable boolean
---@field spread boolean
---@field ttl number?
---@field check boolean

local SIZE = options.either(options.string, options.positive)
local OS = {
  architecture = options.string,
  type = options.string,
  distribution = options.string,
  version = options.string,
}
local OS_TYPES = { linux = true, windows = true }
local IDS = options.either(options.positive, options.list_of(options.string))
local LONGEST_TTL = 10 * 365 * 86400

M.SELECTION = {
  filters = options.strings,
  cpus = options.positive,
  cpu_frequency = options.string,
  memory = SIZE,
  disk = SIZE,
  os = options.either(options.string, options.table),
  resources = options.table,
}

M.ALLOCATION = tables.merge(M.SELECTION, {
  owner = options.kind("a string of 1 to 1,000 bytes", function(value)
    return type(value) == "string" and value ~= "" and #value <= 1000
  end),
  count = options.kind("a whole number from 0 to 100,000", function(value)
    return options.count.accepts(value) and value <= 100000
  end),
  resize = options.boolean,
  shareable = options.boolean,
  placement = options.one_of("bin_packing", "weight_balanced"),
  ttl = options.kind("a number of seconds, from 1 to ten years", function(value)
    return type(value) == "number" and value >= 1 and value <= LONGEST_TTL
  end),
  wait = options.seconds,
  keep = options.boolean,
  check = options.boolean,
})

---@param caller string
---@param name string
---@param size string|integer
---@return integer bytes
local function bytes_of(caller, name, size)
  local amount = type(size) == "number" and size
    or size:find("%a%s*$") and quantity.bytes(size --[[@as string]])
  local bytes = amount and math.tointeger(amount)
  if not bytes or bytes <= 0 then
    errors.misuse(
      "%s: %s must be a size with a unit, such as '4 GiB', not '%s'",
      caller,
      name,
      size
    )
  end
  return bytes --[[@as integer]]
end

---@param caller string
---@param frequency string
---@return moonherd.Filter
local function frequency_filter(caller, frequency)
  local number, unit = frequency:match("^%s*(%d+%.?%d*)%s*([kMGT]?Hz)%s*$")
  if not number then
    errors.misuse("%s: cpu_frequency must be like '2.4 GHz', not '%s'", caller, frequency)
  end
  local kind, amount = quantity.kind_of(number, unit)
  return filter.at_least("host.cpu_frequency", kind, amount, frequency)
end

---@param name string
---@param wanted integer|string[]
---@return moonherd.Filter
local function resource_filter(name, wanted)
  local key = capacity.RESOURCE .. name
  local shown = type(wanted) == "table" and table.concat(wanted, ",") or wanted
  local function test(label)
    return capacity.pick(label, wanted) ~= nil
  end
  return { text = ("%s has %s"):format(key, shown), key = key, test = test }
end

---@param caller string
---@param opts moonherd.AllocateOpts|moonherd.PoolSelection|nil
---@param schema moonherd.Schema
---@return moonherd.PoolRequest
function M.new(caller, opts, schema)
  opts = options.check(caller, opts, schema)
  local filters = {}
  local amounts = {}
  local resources = opts.resources or {}
  ---@param key string
  ---@param kind moonherd.QuantityKind
  ---@param amount integer
  ---@param shown any
  local function consume(key, kind, amount, shown)
    amounts[key] = amount
    table.insert(filters, filter.at_least(key, kind, amount, shown))
  end
  if opts.cpus then
    consume(capacity.CPUS, quantity.NUMBERS, math.floor(opts.cpus), math.floor(opts.cpus))
  end
  if (opts.cpu_frequency or "") ~= "" then
    table.insert(filters, frequency_filter(caller, opts.cpu_frequency))
  end
  for _, size in ipairs({ { "disk", capacity.DISK }, { "memory", capacity.MEMORY } }) do
    local name = size[1]
    local key = size[2]
    if (opts[name] or "") ~= "" then
      consume(key, quantity.SIZES, bytes_of(caller, name, opts[name]), opts[name])
    end
  end

  local os = opts.os
  if type(os) == "string" then
    os = { [OS_TYPES[os:lower()] and "type" or "distribution"] = os }
  end
  os = options.check(caller .. ": os", os --[[@as table]], OS)
  for _, name in ipairs({ "architecture", "type", "distribution", "version" }) do
    if (os[name] or "") ~= "" then
      table.insert(filters, filter.equal("os." .. name, os[name]))
    end
  end
  for name, wanted in pairs(resources) do
    options.expect(caller, "the name of a resource", name, options.string)
    options.expect(caller, ("resource '%s'"):format(name), wanted, IDS)
  end
  for _, name in ipairs(tables.sorted_keys(resources)) do
    table.insert(filters, resource_filter(name, resources[name]))
  end
  local texts = tables.to_list(opts.filters)
  tables.extend(filters, tables.map(texts --[[@as string[] ]], filter.parse))

  local terms = tables.map(filters, function(each, i)
    local is_shorthand = i <= #filters - #texts
    return is_shorthand and amounts[each.key] and each.key .. " >= " .. amounts[each.key]
      or each.text
  end)
  table.sort(terms)
  table.insert(terms, 1, opts.shareable and "shareable" or "exclusive")
  return {
    filters = filters,
    amounts = amounts,
    resources = resources,
    terms = table.concat(terms, "; "),
    count = math.floor(opts.count or 1),
    shareable = opts.shareable or false,
    spread = opts.placement == "weight_balanced",
    ttl = opts.ttl,
    check = opts.check ~= false,
  }
end

return M

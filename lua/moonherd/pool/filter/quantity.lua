---Numbers with units, as filters and labels spell them.
local lpeg = require("lpeg")

local C = lpeg.C
local P = lpeg.P
local R = lpeg.R
local S = lpeg.S

local M = {}

---One way to read labels.
---@class moonherd.QuantityKind
---@field name string How a warning calls it.
---@field read fun(label: string): number? Gives the amount, on the scale of the filter's.

local digits = R("09") ^ 1
local decimal = digits * ("." * R("09") ^ 0) ^ -1 + "." * digits
M.NUMBER = S("+-") ^ -1 * decimal * (S("eE") * S("+-") ^ -1 * digits) ^ -1
M.UNIT = (R("az", "AZ", "\128\255") + S("/%")) ^ 1

local space = S(" \t") ^ 0
local AMOUNT = space * C(M.NUMBER) * space * C(M.UNIT ^ -1) * space * -1
local GROUPED = space * R("09") * R("09") ^ -2 * ("," * R("09") * R("09") * R("09")) ^ 1 * -R("09")
local DURATION = space * C(S("+-") ^ -1) * lpeg.Ct((C(decimal) * C(M.UNIT)) ^ 1) * space * P(-1)

-- stylua: ignore
local NANOSECONDS = {
  ns = 1, us = 1e3, ["µs"] = 1e3, ["μs"] = 1e3, ms = 1e6, s = 1e9, m = 60e9, h = 3600e9,
}
-- stylua: ignore
local SI_PREFIXES = {
  y = 1e-24, z = 1e-21, a = 1e-18, f = 1e-15, p = 1e-12, n = 1e-9, u = 1e-6, ["µ"] = 1e-6,
  ["μ"] = 1e-6, m = 1e-3, k = 1e3, M = 1e6, G = 1e9, T = 1e12, P = 1e15, E = 1e18, Z = 1e21,
  Y = 1e24,
}
local SIZE_PREFIXES = "kmgtpe"

local SIZE_UNITS = { [""] = 1, b = 1 } -- In lower case.
for power = 1, #SIZE_PREFIXES do
  local prefix = SIZE_PREFIXES:sub(power, power)
  local si = math.floor(1000 ^ power)
  local iec = 1 << 10 * power
  SIZE_UNITS[prefix] = si
  SIZE_UNITS[prefix .. "b"] = si
  SIZE_UNITS[prefix .. "i"] = iec
  SIZE_UNITS[prefix .. "ib"] = iec
end

---Rounds off the error of binary fractions, so that 2.4 GHz is 2400 MHz.
---@param amount number
---@return number
local function rounded(amount)
  return tonumber(("%.15g"):format(amount)) or amount
end

---@param unit string
---@return integer? bytes
local function size_of(unit)
  return SIZE_UNITS[unit:lower()]
end

---@param label string
---@return number? amount
function M.number(label)
  local number, unit = AMOUNT:match(label)
  return unit == "" and tonumber(number) or nil
end

---A comma may only group thousands: "1,5 GB" is refused rather than read as 15.
---@param label string
---@return number? bytes An integer, below 8 EiB.
function M.bytes(label)
  local grouped = label:find(",", 1, true) and GROUPED:match(label)
  if grouped then
    label = label:sub(1, grouped - 1):gsub(",", "") .. label:sub(grouped)
  end
  local number, unit = AMOUNT:match(label)
  local size = unit and size_of(unit)
  if not size then
    return nil
  end
  local amount = tonumber(number) --[[@as number]]
  local approximate = (amount + 0.0) * size
  if math.abs(approximate) >= 2 ^ 63 then
    return approximate
  end
  return math.tointeger(amount) and math.tointeger(amount) * size or math.floor(approximate + 0.5)
end

---@param label string Such as "1h30m".
---@return number? nanoseconds
function M.duration(label)
  local sign, parts = DURATION:match(label)
  if not sign then
    return M.number(label) == 0 and 0 or nil
  end
  local total = 0.0
  for i = 1, #parts, 2 do
    if not NANOSECONDS[parts[i + 1]] then
      return nil
    end
    total = total + tonumber(parts[i]) * NANOSECONDS[parts[i + 1]]
  end
  return rounded(sign == "-" and -total or total)
end

---@param unit string
---@return string base
---@return number scale
local function without_prefix(unit)
  local prefix, base = unit:match("^([^\128-\191][\128-\191]*)(.+)$")
  if SI_PREFIXES[prefix] and utf8.len(base) then
    return base, SI_PREFIXES[prefix]
  end
  return unit, 1
end

---@param wanted string The filter's unit.
---@return moonherd.QuantityKind
local function si_kind(wanted)
  local wanted_base, wanted_scale = without_prefix(wanted)
  local function read(label)
    local number, unit = AMOUNT:match(label)
    if not number then
      return nil
    end
    -- A unit such as Pa starts like a prefix, so each is tried whole as well.
    local base, scale = without_prefix(unit)
    local ratio = base == wanted_base and scale / wanted_scale
      or base == wanted and scale
      or unit == wanted_base and 1 / wanted_scale
    return ratio and rounded(tonumber(number) * ratio) or nil
  end
  return { name = "an amount that compares with " .. wanted, read = read }
end

M.NUMBERS = { name = "a number", read = M.number }
M.SIZES = { name = "a size", read = M.bytes }
local DURATIONS = { name = "a duration", read = M.duration }

---The filter's unit decides how labels are read.
---@param number string
---@param unit string Empty for none.
---@return moonherd.QuantityKind kind
---@return number amount
function M.kind_of(number, unit)
  if NANOSECONDS[unit] then
    return DURATIONS, rounded(tonumber(number) * (NANOSECONDS[unit] + 0.0))
  end
  local kind = unit == "" and M.NUMBERS or size_of(unit) and M.SIZES or si_kind(unit)
  return kind, kind.read(number .. " " .. unit) --[[@as number]]
end

---Writes a size in the largest unit that loses nothing, with up to three decimals.
---@param bytes integer
---@param binary boolean
---@return string
function M.format_bytes(bytes, binary)
  for power = #SIZE_PREFIXES, 1, -1 do
    local prefix = SIZE_PREFIXES:sub(power, power):upper()
    local unit = binary and prefix .. "iB" or prefix:gsub("K", "k") .. "B"
    local amount = bytes / size_of(unit)
    local written = ("%.3f"):format(amount):gsub("%.?0+$", "") .. " " .. unit
    if amount >= 1 and M.bytes(written) == bytes then
      return written
    end
  end
  return ("%d B"):format(bytes)
end

return M

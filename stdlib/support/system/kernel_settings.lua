---The ways in which the names and values of kernel settings are spelled.
local M = {}

---@param value any
---@return string
function M.tidy(value)
  return (tostring(value):gsub("%s+", " "):gsub("^ ", ""):gsub(" $", ""))
end

---If a name's first separator is a dot, a slash in it stands for a dot, as in `conf.eth0/200`.
---@param name string
---@return string path
function M.path(name)
  local dotted = name:match("[./]") == "."
  local path = dotted and name:gsub("[./]", { ["."] = "/", ["/"] = "." }) or name
  return "/proc/sys/" .. path:gsub("^/", "")
end

---@param line string Of a file in sysctl.d.
---@param name string
---@return string? value What the line gives that setting.
function M.assigned(line, name)
  local key, value = line:match("^%s*%-?([^%s=#;]+)%s*=(.*)")
  return key and M.path(key) == M.path(name) and M.tidy(value) or nil
end

---@param word string
---@return string decimal The kernel reads numbers as C does. Any other word stays as it is.
local function decimal(word)
  local sign, digits = word:match("^(%-?)(0%w+)$")
  digits = digits or ""
  local number = digits:find("^0[xX]%x+$") and tonumber(digits) or tonumber(digits, 8)
  return number and sign .. number or word
end

---@param value string Such as "9001,9002-9003".
---@return string numbers Each of them, in order.
local function number_set(value)
  local listed = {}
  for range in value:gmatch("[^, ]+") do
    local low, high = range:gsub("%w+", decimal):match("^(%d+)%-?(%d*)$")
    local last = tonumber(high or "") or tonumber(low or "")
    if not last or last > 0xFFFF then
      return value
    end
    for number = tonumber(low), last do
      listed[number] = true
    end
  end
  local numbers = {}
  for number = 0, 0xFFFF do
    numbers[#numbers + 1] = listed[number] and number or nil
  end
  return table.concat(numbers, ",")
end

---@param value string
---@return string
local function word_set(value)
  local words = {}
  for word in value:gmatch("%S+") do
    table.insert(words, word)
  end
  table.sort(words)
  return table.concat(words, " ")
end

---@param value string Groups of hexadecimal digits, which the kernel pads.
---@return string
local function hexadecimal(value)
  return (value:lower():gsub("%f[%x]0+(%x)", "%1"):gsub("^[0,]+", ""))
end

---The settings that hold neither numbers nor plain text, by the last part of their names.
local NORMAL_FORMS = {
  ip_local_reserved_ports = number_set,
  watchdog_cpumask = number_set,
  tcp_allowed_congestion_control = word_set,
  flow_limit_cpu_bitmap = hexadecimal,
  rps_default_mask = hexadecimal,
  tcp_fastopen_key = hexadecimal,
}

---@param name string
---@param shown string
---@param wanted string|integer
---@return boolean satisfied Writing `wanted` would leave the setting as `shown`.
function M.satisfies(name, shown, wanted)
  shown = M.tidy(shown)
  wanted = M.tidy(wanted)
  local normal = NORMAL_FORMS[name:match("[^./]*$")]
  if normal then
    return normal(shown) == normal(wanted)
  end
  shown = shown:gsub("%S+", decimal)
  wanted = wanted:gsub("%S+", decimal)
  -- Of a row of numbers such as kernel.printk, the first few may be written alone.
  local is_row = not shown:find("[^%d -]")
  return shown == wanted or is_row and shown:sub(1, #wanted + 1) == wanted .. " "
end

return M

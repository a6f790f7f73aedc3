---Values, times, sizes and names as people read them.
local clean = require("moonherd.output.printable").clean
local errors = require("moonherd.base.errors")
local json = require("moonherd.core.json")
local tables = require("moonherd.base.tables")

local M = {}

---@param value any
---@return string text Safe to show, on one line.
function M.line(value)
  return (clean(tostring(value)):gsub("\n$", ""):gsub("[\n\t]", " "))
end

---@param value any
---@return string text Data as indented JSON, and the rest as it reads in Lua.
function M.value(value)
  local kind = type(value)
  local meta = getmetatable(value)
  local results = require("moonherd.core.result")
  local is_data = results.is_result(value)
    or results.is_set(value)
    or not (meta and meta.__tostring)
  if (kind == "table" or kind == "userdata") and is_data and not errors.is(value) then
    return json.encode(value, { pretty = true })
  end
  return tostring(value)
end

---@param seconds number
---@return string text Such as "0.52 sec" or "2 min, 5 sec".
function M.duration(seconds)
  local whole = math.floor(seconds + 0.5)
  if whole >= 3600 then
    return ("%d hr, %d min, %d sec"):format(whole // 3600, whole // 60 % 60, whole % 60)
  elseif whole >= 60 then
    return ("%d min, %d sec"):format(whole // 60, whole % 60)
  end
  return ("%.2f sec"):format(seconds)
end

---@param seconds number
---@return string text Such as "7s" or "2m05s", for a time that is still running.
function M.clock(seconds)
  local whole = math.floor(seconds)
  return whole < 60 and whole .. "s" or ("%dm%02ds"):format(whole // 60, whole % 60)
end

local UNITS = { "KiB", "MiB", "GiB", "TiB" }

---@param count number
---@return string text Such as "1.5 MiB".
function M.bytes(count)
  local unit = 0
  while count >= 1024 and unit < #UNITS do
    count = count / 1024
    unit = unit + 1
  end
  return unit == 0 and ("%.0f B"):format(count) or ("%.1f %s"):format(count, UNITS[unit])
end

---@param name string
---@return string? before
---@return string digits The last number in it.
---@return string after
local function split_number(name)
  local after, digits, before = name:reverse():match("^(%D*)(%d+)(.*)$")
  if not digits or #digits > 15 then
    return nil, "", ""
  end
  return before:reverse(), digits:reverse(), after:reverse()
end

---Writes three or more names that count upwards as the pattern for them, such as `web[01:40]`.
---@param names string[]
---@return string[] patterns
function M.ranges(names)
  local patterns = {}
  local first = 1
  while names[first] do
    local before, digits, after = split_number(names[first])
    local last = first
    local number = tonumber(digits)
    local padded = "%s%0" .. #digits .. "d%s"
    while before and names[last + 1] == padded:format(before, number + 1, after) do
      last = last + 1
      number = number + 1
    end
    if last - first >= 2 then
      patterns[#patterns + 1] = padded:format(before .. "[" .. digits .. ":", number, "]" .. after)
      first = last + 1
    else
      patterns[#patterns + 1] = names[first]
      first = first + 1
    end
  end
  return patterns
end

---@param names string[]
---@return string text Such as "db1, web[1:3]", safe to show.
function M.names(names)
  return M.line(table.concat(M.ranges(names), ", "))
end

---@param text string
---@param columns integer
---@return string text Cut to that many characters, with dots to say so.
function M.shorten(text, columns)
  if (utf8.len(text) or 0) <= columns then
    return text
  end
  return text:sub(1, utf8.offset(text, math.max(columns - 2, 1)) - 1) .. "..."
end

---@param text string
---@param columns integer
---@return string[] lines Broken at spaces. The text's own line breaks stay.
function M.wrap(text, columns)
  local lines = {}
  for paragraph in (text .. "\n"):gmatch("(.-)\n") do
    local line
    for word in paragraph:gmatch("%S+") do
      if line and #line + 1 + #word > columns then
        lines[#lines + 1] = line
        line = nil
      end
      line = line and line .. " " .. word or word
    end
    lines[#lines + 1] = line or ""
  end
  return lines
end

---@param map table<string, any>
---@return string[][] rows Of a key and its value, for `columns`.
function M.rows(map)
  return tables.map(tables.sorted_keys(map), function(key)
    local value = map[key]
    if type(value) == "table" then
      value = value._stored and "(encrypted)" or json.encode(value)
    end
    return { key, tostring(value) }
  end)
end

---@param rows any[][]
---@return string lines With the cells in line, and safe to show.
function M.grid(rows)
  local widths = {}
  local lines = {}
  for _, row in ipairs(rows) do
    for column, cell in ipairs(row) do
      widths[column] = math.max(widths[column] or 0, utf8.len(M.line(cell)) or 0)
    end
  end
  for i, row in ipairs(rows) do
    local cells = {}
    for column, cell in ipairs(row) do
      local text = M.line(cell)
      cells[column] = text .. (column < #row and (" "):rep(widths[column] - utf8.len(text)) or "\n")
    end
    lines[i] = table.concat(cells, "  ")
  end
  return table.concat(lines)
end

local WIDEST_TERM = 36

---Two indented columns. A term that is too long has its text on the next line.
---@param rows string[][] Each a term, and perhaps a text.
---@param columns integer? The width to wrap the texts to.
---@return string
function M.columns(rows, columns)
  local width = 0
  local lines = {}
  for _, row in ipairs(rows) do
    width = #row[1] <= WIDEST_TERM and math.max(width, #row[1]) or width
  end
  for _, row in ipairs(rows) do
    local term = M.line(row[1])
    local text = M.line(row[2] or "")
    if #term > width and text ~= "" then
      lines[#lines + 1] = "  " .. term .. "\n"
      term = ""
    end
    for _, part in ipairs(columns and M.wrap(text, math.max(columns - width - 5, 20)) or { text }) do
      local gap = part == "" and "" or (" "):rep(width - #term + 3)
      lines[#lines + 1] = "  " .. term .. gap .. part .. "\n"
      term = ""
    end
  end
  return table.concat(lines)
end

return M

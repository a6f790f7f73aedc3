---How values reach PowerShell: as data that the prelude reads, and as a program's command line.
local errors = require("moonherd.base.errors")
local json = require("moonherd.core.json")
local tables = require("moonherd.base.tables")

local M = {}

local Bytes = {}

---@param content string
---@return table value It arrives as `[byte[]]`.
function M.bytes(content)
  return setmetatable({ content }, Bytes)
end

-- Not JSON: ConvertFrom-Json turns text that looks like a date into one, and has a size limit.
---@param value any
---@param parts (string|table)[]
local function put(value, parts)
  local kind = math.type(value) or type(value)
  if kind == "string" and not utf8.len(value) then
    local msg = "A command, argument, parameter or path for PowerShell must be UTF-8 text"
    error(errors.new("bolt/validation-error", msg))
  elseif kind == "string" then
    parts[#parts + 1] = string.pack("<c1s4", "s", value)
  elseif kind == "integer" then
    parts[#parts + 1] = value == value & 0x7FFFFFFF and string.pack("<c1i4", "i", value)
      or string.pack("<c1i8", "l", value)
  elseif kind == "float" then
    parts[#parts + 1] = string.pack("<c1d", "d", value)
  elseif kind == "boolean" then
    parts[#parts + 1] = value and "t" or "f"
  elseif value == json.null then
    parts[#parts + 1] = "n"
  elseif getmetatable(value) == Bytes then
    parts[#parts + 1] = string.pack("<c1I4", "b", #value[1])
    parts[#parts + 1] = value
  elseif kind ~= "table" or (getmetatable(value) or {}).__data then
    put(json.decode(json.encode(value)), parts)
  elseif json.is_array(value) then
    parts[#parts + 1] = string.pack("<c1i4", "a", #value)
    for _, item in ipairs(value) do
      put(item, parts)
    end
  else
    local keys = json.keys(value)
    local seen = {}
    parts[#parts + 1] = string.pack("<c1i4", "h", #keys)
    for _, key in ipairs(keys) do
      local name = tostring(key)
      if seen[name:lower()] then
        local msg = "PowerShell cannot tell the keys '%s' and '%s' apart"
        error(errors.new("bolt/validation-error", msg:format(seen[name:lower()], name)))
      end
      seen[name:lower()] = name
      put(name, parts)
      put(value[key], parts)
    end
  end
end

---@param value any
---@return string[] pieces With a last byte to show that they all came.
function M.encode(value)
  local parts = {}
  local pieces = {}
  local first = 1
  put(value, parts)
  for i, part in ipairs(parts) do
    if type(part) == "table" then -- A file's content is not copied: all targets share it.
      tables.extend(pieces, { table.concat(parts, "", first, i - 1), part[1] })
      first = i + 1
    end
  end
  return tables.extend(pieces, { table.concat(parts, "", first) .. "." })
end

---@param word string
---@return string
local function quote(word)
  if word:find("\0", 1, true) then
    error(errors.new("bolt/validation-error", "A command, argument or path cannot hold a NUL byte"))
  elseif word:find("^[%w_./:\\-]+$") then
    return word
  end
  local escaped = (word .. "\0"):gsub("(\\*)([^\\])", function(backslashes, char)
    if char == '"' or char == "\0" then
      return backslashes:rep(2) .. (char == '"' and '\\"' or "")
    end
  end)
  return '"' .. escaped .. '"'
end

---@param words string[]
---@return string line One that Windows programs, and .NET anywhere, split into exactly these words.
function M.command_line(words)
  return table.concat(tables.map(words, quote), " ")
end

return M

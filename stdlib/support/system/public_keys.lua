---The lines of an authorized_keys file, as sshd reads them.
local M = {}

---@class moonherd.stdlib.PublicKey
---@field options string? What stands before the key.
---@field type string Such as "ssh-ed25519".
---@field blob string The key itself, in base64.
---@field comment string?

local NEGATABLE_FLAGS = {
  ["agent-forwarding"] = true,
  ["port-forwarding"] = true,
  ["pty"] = true,
  ["touch-required"] = true,
  ["user-rc"] = true,
  ["verify-required"] = true,
  ["x11-forwarding"] = true,
}

---The options that take a value, each with a pattern for it.
local VALUES = {
  ["command"] = "",
  ["environment"] = "^[%w_]+=",
  ["expiry-time"] = "^%d%d%d%d[01]%d[0-3]%d%d*%a*$",
  ["from"] = ".",
  ["permitlisten"] = "[%w*]$",
  ["permitopen"] = ".[:/][%w*-]+$",
  ["principals"] = ".",
  ["tunnel"] = "^%w+$",
}

local ONLY_ONCE = { command = true, from = true, principals = true }

local BASE64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

---@param text string
---@return string masked Of the same length, with underscores for whatever is inside quotes.
local function mask_quoted(text)
  local masked = text:gsub('\\"', "__"):gsub('"([^"]*)"', function(inside)
    return '"' .. ("_"):rep(#inside) .. '"'
  end)
  return masked
end

---@param text string
---@param options string?
---@return moonherd.stdlib.PublicKey?
local function parse_key(text, options)
  local kind, blob, rest = text:match("^%s*([%w.@-]+)%s+(AAAA[%w+/]+=*)%f[%s\0](.*)")
  return kind
    and { options = options, type = kind, blob = blob, comment = rest:match("^%s*(.*%S)") }
end

---@param line string
---@return moonherd.stdlib.PublicKey? key nil for a comment, and for a line that holds no key.
function M.parse(line)
  local text = line:match("^%s*([^#%s].*)") or ""
  local space = mask_quoted(text):find("%s")
  return space and (parse_key(text) or parse_key(text:sub(space), text:sub(1, space - 1)))
end

---@param key moonherd.stdlib.PublicKey
---@return string line
function M.format(key)
  local options = key.options and key.options ~= "" and key.options .. " " or ""
  return options .. key.type .. " " .. key.blob .. (key.comment and " " .. key.comment or "")
end

---sshd ignores a key if it cannot understand one of its options.
---@param options string?
---@return string? mistake
function M.check_options(options)
  if not options or options == "" then
    return nil
  end
  local masked = mask_quoted(options)
  if masked:find("%s") then
    return "a key's options can have spaces only inside double quotes"
  end
  local seen = {}
  local first = 1
  for shape in (masked .. ","):gmatch("([^,]*),") do
    local option = options:sub(first, first + #shape - 1)
    first = first + #shape + 1
    local name = option:lower():match("^[^=]*")
    local known
    if VALUES[name] then
      local quoted = shape:sub(#name + 1):find('^="_*"$')
      known = quoted and option:sub(#name + 3, -2):find(VALUES[name])
    elseif #name == #option then
      known = name == "restrict"
        or name == "cert-authority"
        or NEGATABLE_FLAGS[name:gsub("^no%-", "")]
    end
    if not known then
      return ("sshd would not understand the option '%s'"):format(option)
    elseif ONLY_ONCE[name] and seen[name] then
      return ("sshd takes the option '%s' only once"):format(name)
    end
    seen[name] = true
  end
end

---@param blob string
---@return string bytes
local function decode(blob)
  local bytes = blob:gsub("=", "A"):gsub("....", function(group)
    local bits = 0
    for digit in group:gmatch(".") do
      bits = bits << 6 | BASE64:find(digit, 1, true) - 1
    end
    return (">I3"):pack(bits)
  end)
  return bytes:sub(1, -1 - #blob:match("=*$"))
end

---A key is its type's name and then its parts, each after its length.
---@param key moonherd.stdlib.PublicKey
---@return boolean whole False if it was cut short, or is not of the type that it says.
function M.is_whole(key)
  local bytes = decode(key.blob)
  local parts = {}
  local position = 1
  while position <= #bytes do
    local ok, part, after = pcall(string.unpack, ">s4", bytes, position)
    if not ok then
      return false
    end
    table.insert(parts, part)
    position = after
  end
  return #key.blob % 4 == 0
    and parts[1] == key.type
    and #parts >= (key.type == "ssh-ed25519" and 2 or 3)
end

return M

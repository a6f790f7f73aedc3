---The shell's wildcards: `*`, `?`, and sets such as `[a-c]` or `[!a]`.
local M = {}

---@param piece string A glob with no `*`.
---@return string pattern
local function lua_pattern(piece)
  local parts = {}
  local at = 1
  while at <= #piece do
    local negated, set, after = piece:match("^%[(!?)([^%]]+)%]()", at)
    local char = piece:sub(at, at)
    if set then
      set = set:gsub("[^%w-]", "%%%0"):gsub("^%-", "%%-")
      parts[#parts + 1] = (negated == "" and "[" or "[^") .. set .. "]"
    else
      parts[#parts + 1] = char == "?" and "." or char:gsub("%p", "%%%0")
    end
    at = after or at + 1
  end
  return table.concat(parts)
end

---@param glob string
---@return string[] pieces A pattern for each part between stars.
local function compile(glob)
  local pieces = {}
  for piece in (glob .. "*"):gmatch("([^*]*)%*") do
    pieces[#pieces + 1] = lua_pattern(piece)
  end
  pieces[1] = "^" .. pieces[1]
  pieces[#pieces] = pieces[#pieces] .. "$"
  return pieces
end

---@type table<string, string[]>
local compiled = setmetatable({}, { __mode = "v" })

---Each piece is sought once, so no glob takes exponential time.
---@param glob string
---@param name string
---@return boolean
function M.matches(glob, name)
  local pieces = compiled[glob] or compile(glob)
  compiled[glob] = pieces
  local position = 0
  for i = 1, #pieces do
    local _, stop = name:find(pieces[i], position + 1)
    if not stop then
      return false
    end
    position = stop
  end
  return true
end

---@param glob string
---@return string glob One in which a bracket stands for itself.
function M.without_sets(glob)
  return (glob:gsub("%[", "[[]"))
end

return M

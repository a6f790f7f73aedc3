---The names in a tree, such as "css/site.css". The top's name is empty.
local herd = require("moonherd")

local M = {}

local NAMES_PER_COMMAND = 200

---@param name string
---@return string? parent nil for the top.
function M.parent(name)
  return name ~= "" and (name:match("^(.*)/") or "") or nil
end

---@param name string
---@return string
function M.base(name)
  return name:match("[^/]*$")
end

---@param top string An absolute path, which is empty for the root.
---@param path string
---@return string? name nil unless the path is below the top.
function M.below(top, path)
  return path:sub(1, #top + 1) == top .. "/" and path:sub(#top + 2) or nil
end

---@param top string
---@param name string
---@return string path
function M.join(top, name)
  return name == "" and top or (top:gsub("/$", "")) .. "/" .. name
end

---A pattern with a slash in it is for the whole name. Any other is for its last part.
---@param patterns (string|string[])?
---@return { text: string, is_whole: boolean }[]
function M.globs(patterns)
  local globs = {}
  local list = type(patterns) == "table" and patterns or { patterns } ---@type any[]
  for _, pattern in ipairs(list) do
    local trimmed = pattern:gsub("/+$", "")
    local is_whole = trimmed:find("/", 1, true) ~= nil
    table.insert(globs, { text = (trimmed:gsub("^%.?/+", "")), is_whole = is_whole })
  end
  return globs
end

---@param patterns (string|string[])?
---@return fun(name: string): boolean
function M.matcher(patterns)
  local globs = M.globs(patterns)
  return function(name)
    for _, glob in ipairs(globs) do
      if herd.matches_glob(glob.text, glob.is_whole and name or M.base(name)) then
        return true
      end
    end
    return false
  end
end

---@param command string Shell text, to which the names are added.
---@param list string[]
---@return string script It runs the command as often as keeps its arguments few.
function M.command(command, list)
  local lines = {}
  for first = 1, #list, NAMES_PER_COMMAND do
    local words = {}
    for i = first, math.min(first + NAMES_PER_COMMAND - 1, #list) do
      table.insert(words, "./" .. list[i])
    end
    table.insert(lines, command .. herd.sh(" %s\n", words))
  end
  return table.concat(lines)
end

return M

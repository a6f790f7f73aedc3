---What other resources declare in a directory.
local herd = require("moonherd")
local names = require("moonherd.stdlib.support.tree.names")
local source = require("moonherd.stdlib.support.tree.source")

local M = {}

---@param path string
---@return string directory The part of it in which links are resolved, with a slash at its end.
---@return string rest
function M.split(path)
  local directory, base = path:match("^(.*/)(.*)$")
  if not directory then -- A home, as "~USER".
    return path .. "/", ""
  end
  return directory, "/" .. base
end

---@param top string
---@param path string
---@return boolean fills Whether the path stands for all in a directory at or above the top.
local function fills(top, path)
  local directory = path:match("^(.*)/%*$")
  return directory ~= nil and names.below(directory, top .. "/") ~= nil
end

---@param title string
---@param reason string
---@return string mistake
local function cannot_purge(title, reason)
  return ("'purge' cannot tell which files belong to %s: %s"):format(title, reason)
end

local FILLS = "it may write anywhere in this directory"

---@param want table
---@param listed moonherd.Neighbour[]
---@return string? mistake
local function find_rival(want, listed)
  local is_file = {}
  for _, entry in ipairs(source.entries(want)) do
    is_file[names.join(want.path, entry.name)] = entry.kind ~= "directory"
  end
  for _, neighbour in ipairs(listed) do
    for _, path in ipairs(neighbour.paths or {}) do
      if is_file[path] then
        local msg = "its source has '%s', which %s declares too. Add it to 'exclude'"
        return msg:format(names.below(want.path, path), neighbour.title)
      end
    end
  end
end

---The type's `neighbours`. It leaves `want.others`, which has the title of a resource by path.
---@async
---@param want table
---@param neighbours moonherd.Neighbours
---@return string? mistake
function M.note(want, neighbours)
  local purges = want.purge and not want.absent
  local reaches_others = purges or want.owns_all
  if not (reaches_others or want.source or want.owned and want.owned[1]) then
    return nil
  end
  want.others = {}
  for _, neighbour in ipairs(neighbours(reaches_others and "all" or "list")) do
    if purges and neighbour.unknown then
      return cannot_purge(neighbour.title, neighbour.unknown)
    end
    for _, path in ipairs(neighbour.paths or {}) do
      if purges and fills(want.path, path) then
        return cannot_purge(neighbour.title, FILLS)
      end
      want.others[path] = neighbour.title
    end
  end
  return find_rival(want, neighbours("list"))
end

---@param want table
---@param places table<string, string> The physical path of each directory that `split` gives.
---@return fun(name: string): boolean is_declared
function M.within(want, places)
  local top = places[want.path .. "/"]
  local declared = {}
  local globs = {}
  for written, title in pairs(want.others or {}) do
    local directory, rest = M.split(written)
    local physical = places[directory] .. rest
    if want.purge and not want.absent and fills(top, physical) then
      error(cannot_purge(title, FILLS), 0)
    end
    -- The two differ for a path that leads through a link.
    for _, name in pairs({ names.below(want.path, written), names.below(top, physical) }) do
      declared[name] = true
    end
    local stem = physical:match("^(.-)%*")
    local may_match = stem and (names.below(top, stem) or (top .. "/"):sub(1, #stem) == stem)
    globs[#globs + 1] = may_match and not fills(top, physical) and physical or nil
  end
  return function(name)
    local backup_of = name:match("^(.*)%.%d+T%d+Z%.%w+~$")
    for _, glob in ipairs(globs) do
      if herd.matches_glob(glob, top .. "/" .. name) then
        return true
      end
    end
    return declared[name] or declared[backup_of] or false
  end
end

return M

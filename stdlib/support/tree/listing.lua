---Looks at a tree on a target.
local herd = require("moonherd")
local names = require("moonherd.stdlib.support.tree.names")
local others = require("moonherd.stdlib.support.tree.others")
local source = require("moonherd.stdlib.support.tree.source")

local sh = herd.sh

local M = {}

---@class moonherd.stdlib.TreeStatus
---@field kind "file"|"directory"|"link"|"special file"
---@field mode integer
---@field uid integer?
---@field gid integer?
---@field owner string?
---@field group string?
---@field device string?
---@field sha256 string?
---@field to string?
---@field is_mount boolean?

---@class moonherd.stdlib.Listing
---@field statuses table<string, moonherd.stdlib.TreeStatus> By name. None is behind a link or in a mount.
---@field places table<string, string> The physical paths of the top and of the others' directories.
---@field mounts string[] The names of the mount points in it, where the system lists them.

local KINDS = { [0x8000] = "file", [0x4000] = "directory", [0xA000] = "link" }
---No name holds two slashes, so that marks its end, whatever else it holds.
local STATUS = "%.(.-)//(%x+) (%d+) (%d+) (%d+) ([^\n/]*)/([^\n]*)\n"

---@param want table
---@return string[] directories Those whose physical paths are needed.
local function directories_of(want)
  local list = { want.path .. "/" }
  local is_listed = { [list[1]] = true }
  for path in pairs(want.others or {}) do
    local directory = others.split(path)
    list[#list + 1] = not is_listed[directory] and directory or nil
    is_listed[directory] = true
  end
  table.sort(list)
  return list
end

---Spares find what cannot matter, which may be large or unreadable.
---@param want table
---@return string expression
local function prunes(want)
  local tests = { "-name", ".moonherd.*" }
  local function add(test, pattern)
    table.move({ "-o", test, pattern }, 1, 3, #tests + 1, tests)
  end
  for _, glob in ipairs(names.globs(want.exclude)) do
    add(glob.is_whole and "-path" or "-name", (glob.is_whole and "./" or "") .. glob.text)
  end
  for path in pairs(want.others or {}) do
    local name = names.below(want.path, path)
    local parent = name and names.parent(name)
    if parent and (parent == "" or not want.others[names.join(want.path, parent)]) then
      add("-path", "./" .. name:gsub("[][*?\\]", "\\%0"))
    end
  end
  return sh("-type d ! -name . \\( %s \\) -prune", tests)
end

---@param want table
---@return string script
function M.probe(want)
  local directories = {}
  local files = {}
  local in_source = {}
  for _, entry in ipairs(source.entries(want)) do
    table.insert(entry.kind == "directory" and directories or files, entry.name)
    in_source[entry.name] = true
  end
  local needs_all = not want.absent and (want.purge or want.owns_all)
  for _, name in ipairs(want.owned or {}) do
    needs_all = needs_all or not in_source[name]
  end
  local contents = ""
  if needs_all then
    contents = "print_contents . " .. prunes(want)
  elseif want.absent and not want.recursive then
    contents = "print_contents . ! -name . -prune"
  end
  return sh("print_places %s\nbegin_listing %s\n", directories_of(want), want.path)
    .. names.command("print_statuses", directories)
    .. names.command("print_files", files)
    .. contents
end

---@param text string
---@param statuses table<string, moonherd.stdlib.TreeStatus>
local function read_statuses(text, statuses)
  for path, hex, uid, gid, device, owner, group in text:gmatch(STATUS) do
    local name = path:sub(2)
    local bits = tonumber(hex, 16)
    statuses[name] = statuses[name]
      or {
        kind = KINDS[bits & 0xF000] or "special file",
        mode = bits & 0xFFF,
        uid = tonumber(uid),
        gid = tonumber(gid),
        owner = owner,
        group = group,
        device = device,
      }
  end
end

---@param text string As /proc/self/mounts has it.
---@param top string
---@return string[] names
local function read_mounts(text, top)
  local mounts = {}
  for escaped in text:gmatch("[^ \n]* ([^ \n]+)[^\n]*") do
    local path = escaped:gsub("\\(%d%d%d)", function(octal)
      return string.char(tonumber(octal, 8))
    end)
    mounts[#mounts + 1] = path ~= "/" and names.below(top, path) or nil
  end
  return mounts
end

---@param all table<string, moonherd.stdlib.TreeStatus>
---@param mounts string[]
---@return table<string, moonherd.stdlib.TreeStatus> statuses Without those behind a link or in a mount.
local function reachable(all, mounts)
  local sorted = {}
  for name, status in pairs(all) do
    -- On overlayfs, only directories have the device of their file system.
    status.is_mount = status.kind == "directory" and status.device ~= all[""].device
    table.insert(sorted, name)
  end
  for _, name in ipairs(mounts) do
    if all[name] then
      all[name].is_mount = true
    end
  end
  table.sort(sorted)
  local statuses = { [""] = all[""] }
  for _, name in ipairs(sorted) do
    local parent = statuses[names.parent(name)]
    if parent and parent.kind == "directory" and not parent.is_mount then
      statuses[name] = all[name]
    end
  end
  return statuses
end

---@param want table
---@param output string What the probe printed.
---@return moonherd.stdlib.Listing
function M.read(want, output)
  local directories = directories_of(want)
  local placed = 0
  local places = {}
  local mounts = {}
  local all = {}
  local named -- The status that the next record is about.
  for letter, text in output:gmatch("(%u)([^\0]*)\0") do
    if letter == "P" then
      placed = placed + 1
      places[directories[placed]] = text
    elseif letter == "M" then
      mounts = read_mounts(text, places[want.path .. "/"])
    elseif letter == "S" then
      read_statuses(text, all)
    elseif letter == "H" then
      for sha256, name in text:gmatch("(%x+) +%*?%./([^\n]*)") do
        (all[name] or {}).sha256 = sha256
      end
    elseif letter == "N" then
      named = all[text:sub(3)] or {}
    elseif letter == "D" then
      named.sha256 = text:match("^%x+")
    elseif letter == "L" then
      named.to = text:match("^(.*)\n%.\n$")
    end
  end
  return { statuses = reachable(all, mounts), places = places, mounts = mounts }
end

return M

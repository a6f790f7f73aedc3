---What the kernel has mounted, and how that compares with an entry of fstab.
local fstab = require("moonherd.stdlib.support.system.fstab")

local M = {}

---@class moonherd.stdlib.Mount
---@field id string
---@field parent string
---@field path string
---@field flags string The options of this mount point.
---@field type string
---@field source string
---@field options string Those of the file system, wherever it is mounted.

---The flags that the kernel shows when they are set, each with the option that clears it.
local FLAGS = {
  { set = "ro", clear = "rw" },
  { set = "nosuid", clear = "suid" },
  { set = "nodev", clear = "dev" },
  { set = "noexec", clear = "exec" },
  { set = "noatime", clear = "atime,relatime" },
  { set = "nodiratime", clear = "diratime" },
}

---The options that stand for others.
local IMPLIED = {
  user = "nosuid,nodev,noexec",
  users = "nosuid,nodev,noexec",
  owner = "nosuid,nodev",
  group = "nosuid,nodev",
  relatime = "atime",
  strictatime = "atime",
}

---These may be read-only whatever their options say.
local READ_ONLY_TYPES =
  { cramfs = true, erofs = true, iso9660 = true, overlay = true, squashfs = true, udf = true }

local SYNONYMS = { nfs4 = "nfs", smb3 = "cifs" }

---The options whose values are paths.
local PATHS = { "subvol", "lowerdir", "upperdir" }

---A server has a say in these.
local NEGOTIATED = { rsize = true, wsize = true, vers = true, port = true, mountport = true }

---The kernel leaves these out.
local TMPFS_DEFAULTS = "mode=1777,uid=0,gid=0,"

local UNITS = { [""] = 1, k = 1 << 10, m = 1 << 20, g = 1 << 30, t = 1 << 40 }
local LARGEST_PAGE = 64 << 10

---@param mountinfo string
---@return moonherd.stdlib.Mount[]
local function parse(mountinfo)
  local mounts = {}
  local form = "\n(%d+) (%d+) %S+ %S+ (%S+) (%S+)[^\n]- %- (%S+) (%S*) (%S+)"
  for id, parent, path, flags, kind, source, options in mountinfo:gmatch(form) do
    table.insert(mounts, {
      id = id,
      parent = parent,
      path = fstab.unescape(path),
      flags = flags,
      type = kind,
      source = fstab.unescape(source),
      options = options,
    })
  end
  return mounts
end

---Goes down the tree of mounts as the kernel does, since the table also lists those that are covered.
---@param mountinfo string
---@param path string Without links.
---@return moonherd.stdlib.Mount? mount What is seen at that path, if it is a mount point.
function M.at(mountinfo, path)
  local listed = {}
  local on_the_way = {}
  for _, mount in ipairs(parse(mountinfo)) do
    listed[mount.id] = mount.id ~= mount.parent
    on_the_way[#on_the_way + 1] = fstab.is_within(path, mount.path) and mount or nil
  end
  local first_child = {}
  for _, mount in ipairs(on_the_way) do
    local parent = listed[mount.parent] and mount.parent or "none"
    local sibling = first_child[parent]
    first_child[parent] = sibling and #sibling.path < #mount.path and sibling or mount
  end
  local top = first_child.none
  for _ in ipairs(on_the_way) do
    top = top and first_child[top.id] or top
  end
  return top and top.path == path and top.type ~= "autofs" and top or nil
end

---@param options string
---@return table<string, string> values By name; empty for an option that takes none.
local function values_of(options)
  local values = {}
  for name, value in options:gmatch("([^,=]+)=?([^,]*)") do
    values[name] = value
  end
  return values
end

---@param entry moonherd.stdlib.FstabEntry
---@return boolean
function M.is_bind(entry)
  local values = values_of(entry.options)
  return (values.bind or values.rbind) ~= nil
end

---@param mount moonherd.stdlib.Mount
---@param types string The field of fstab, which may be a list.
---@return boolean
function M.is_of_type(mount, types)
  -- A helper of FUSE tells the kernel whatever type it likes.
  if types == "auto" or types == "none" or mount.type:find("^fuse") then
    return true
  end
  local listed = values_of((types:gsub("[^,]+", SYNONYMS)))
  return listed[SYNONYMS[mount.type] or mount.type] ~= nil
end

---@param options string
---@param flag { set: string, clear: string }
---@return boolean? is_set nil if the options do not mention it. The last mention counts.
local function flag_in(options, flag)
  local is_set
  for option in options:gsub("[^,]+", IMPLIED):gmatch("[^,]+") do
    if option == flag.set or option == flag.clear:match("^%l+") then
      is_set = option == flag.set
    end
  end
  return is_set
end

---@param options string
---@return string? flags Those that the options set, if any.
function M.flags_in(options)
  local flags = {}
  for _, flag in ipairs(FLAGS) do
    flags[#flags + 1] = flag_in(options, flag) and flag.set or nil
  end
  return flags[1] and table.concat(flags, ",")
end

---@param name string
---@param value string?
---@return integer? number nil unless it is a plain one, or one with a unit.
local function number_of(name, value)
  local digits, unit = (value or ""):lower():match("^(%d+)(%l?)$")
  local is_octal = name:find("mode$") or name:find("mask$")
  local number = UNITS[unit] and tonumber(digits, is_octal and 8 or 10)
  return number and number * UNITS[unit]
end

---@param mount moonherd.stdlib.Mount
---@param options string
---@return boolean differs In a number that the kernel shows. Other values it spells in its own ways.
local function differs_in_number(mount, options)
  local shown = values_of((mount.type == "tmpfs" and TMPFS_DEFAULTS or "") .. mount.options)
  for name, value in pairs(values_of(options)) do
    local wanted = not NEGOTIATED[name] and number_of(name, value)
    local actual = number_of(name, shown[name])
    local slack = name == "size" and LARGEST_PAGE - 1 or 0 -- It is rounded up to whole pages.
    if wanted and actual and (actual < wanted or actual > wanted + slack) then
      return true
    end
  end
  return false
end

---@param mount moonherd.stdlib.Mount
---@param options string
---@return boolean differs In which files it shows.
local function differs_in_path(mount, options)
  local shown = values_of(mount.options)
  local wanted = values_of(options)
  for _, name in ipairs(PATHS) do
    local actual = shown[name] and fstab.unescape(shown[name]):match("^/*(.-)/*$")
    if actual and wanted[name] and actual ~= wanted[name]:match("^/*(.-)/*$") then
      return true
    end
  end
  return false
end

---@param mount moonherd.stdlib.Mount
---@param entry moonherd.stdlib.FstabEntry
---@param old moonherd.stdlib.FstabEntry? What it was mounted by.
---@return string options For a remount, which must name each flag that is to be cleared.
---@return boolean differs The kernel shows that the mount is not as the entry says.
function M.remount_options(mount, entry, old)
  local is_bind = M.is_bind(entry)
  -- These get flags from elsewhere: from the mount of their source, their helper or their nature.
  local inherits = is_bind or mount.type:find("^fuse") or READ_ONLY_TYPES[mount.type]
  local options = { "remount" }
  local differs = not is_bind
    and (differs_in_number(mount, entry.options) or differs_in_path(mount, entry.options))
  for _, flag in ipairs(FLAGS) do
    -- After errors, a file system turns read-only without its mount points.
    local is_set = flag_in(mount.flags, flag)
      or not inherits and flag.set == "ro" and flag_in(mount.options, flag)
    local wanted = flag_in(entry.options, flag)
    if wanted == nil then
      local was_declared = old and flag_in(old.options, flag)
      wanted = inherits and is_set and not was_declared
    end
    differs = differs or not wanted ~= not is_set
    options[#options + 1] = wanted and flag.set or is_set and flag.clear or nil
  end
  table.insert(options, (entry.options:gsub("%f[^,\0]rbind%f[,\0]", "bind")))
  return table.concat(options, ","), differs
end

return M

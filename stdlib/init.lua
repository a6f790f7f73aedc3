---The standard types of resource. Each is the file of its name, and is loaded on first use.
---@class moonherd.Stdlib
---@field archive moonherd.ResourceType An archive, unpacked into a directory.
---@field authorized_key moonherd.ResourceType A public key that may log in as a user.
---@field block moonherd.ResourceType Lines of a file, between two markers.
---@field command moonherd.ResourceType A command, with guards that say when it is needed.
---@field cron moonherd.ResourceType A job in a user's crontab.
---@field directory moonherd.ResourceType A directory, or a copy of a tree on the controller.
---@field download moonherd.ResourceType A file from a URL, with its checksum.
---@field file moonherd.ResourceType A file, from text, a source or a template.
---@field git moonherd.ResourceType A checkout.
---@field group moonherd.ResourceType
---@field hostname moonherd.ResourceType The name of the machine, now and after a reboot.
---@field hosts moonherd.ResourceType Hosts from the pool, for a stack.
---@field http moonherd.ResourceType A health check from the target, which waits.
---@field line moonherd.ResourceType One line of a file.
---@field link moonherd.ResourceType A symbolic link.
---@field mount moonherd.ResourceType A file system, mounted now and after a reboot.
---@field package moonherd.ResourceType
---@field remote_exec moonherd.ResourceType Scripts for a host that may still be booting.
---@field repository moonherd.ResourceType A source of packages, with its key.
---@field service moonherd.ResourceType
---@field sysctl moonherd.ResourceType A kernel setting, now and after a reboot.
---@field timezone moonherd.ResourceType
---@field unit moonherd.ResourceType A systemd unit or drop-in.
---@field user moonherd.ResourceType
---@field validated moonherd.ResourceType Files that are put back unless a check accepts them.
local std = {}

---@param name string
---@return string
local function module_of(name)
  return "moonherd.stdlib." .. name
end

---Tells whether there is a standard type of this name.
---@param name any
---@return boolean
function std.has(name)
  local plain = type(name) == "string" and name:find("^[%l_]+$") and name ~= "init"
  return plain and package.searchpath(module_of(name), package.path) ~= nil or false
end

return setmetatable(std, {
  __index = function(_, name)
    if not std.has(name) then
      error(("moonherd.stdlib has no type '%s'"):format(name), 2)
    end
    std[name] = require(module_of(name))
    return std[name]
  end,
})

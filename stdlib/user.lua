local accounts = require("moonherd.stdlib.support.accounts")
local herd = require("moonherd")
local library = require("moonherd.stdlib.support.library")
local paths = require("moonherd.stdlib.support.paths")
local rules = require("moonherd.stdlib.support.rules")

local sh = herd.sh

local FLAGS =
  { { "uid", "-u" }, { "group", "-g" }, { "home", "-d" }, { "shell", "-s" }, { "comment", "-c" } }

---@param want table
---@param have table
---@return string[]? groups Its other groups as they should be, if they are not.
local function groups_to_set(want, have)
  local wanted = { [have.group or ""] = true }
  local missing = false
  local groups = {}
  for _, name in ipairs(want.groups or {}) do
    missing = missing or not (have.member[name] or wanted[name])
    wanted[name] = true
    groups[#groups + 1] = name
  end
  local extra = false
  for _, name in ipairs(have.groups) do
    extra = extra or not wanted[name]
    groups[#groups + 1] = not (wanted[name] or want.only_groups) and name or nil
  end
  return (missing or extra and want.only_groups) and groups or nil
end

return herd.resource({
  name = "user",
  key = "name",
  properties = {
    name = "String[1]",
    uid = "Optional[Integer[0]]",
    group = paths.ACCOUNT,
    groups = "Optional[Array[String[1]]]",
    only_groups = "Optional[Boolean]",
    home = { type = "Optional[String[1]]", path = true },
    create_home = "Optional[Boolean]",
    shell = "Optional[String[1]]",
    comment = "Optional[String]",
    system = "Optional[Boolean]",
    password = { type = "Optional[String[1]]", sensitive = true },
  },
  library = library("accounts", "paths", "user"),
  reconnect = true,

  check = function(want)
    local password = want.password and herd.sensitive(want.password):unwrap()
    if password and not (password:find("^!*%$[%w./$=,+-]+$") or password:find("^[!*]+$")) then
      return "'password' must be a hash, such as `openssl passwd -6` gives, or \"!\" for none"
    end
    return accounts.check_name(want.name)
      or rules.accounts(want.group, table.unpack(want.groups or {}))
      or rules.one_line(want, "home", "shell", "comment")
  end,

  prepare = function(want)
    want.password = want.password and herd.sensitive(want.password)
    if want.create_home == nil then
      want.create_home = not want.system
    end
  end,

  probe = function(want)
    local script = sh("describe_user %s\n", want.name)
    if want.absent then
      return script .. sh("home_state %s", want.name)
    end
    return script .. (want.password and sh("account shadow %s", want.name) or "")
  end,

  read = function(_, found)
    local entry, gid, group, groups, more = found.stdout:match("^(.-)\n(.-)\n(.-)\n(.-)\n([^\n]*)")
    if not entry then
      return nil
    end
    local fields = accounts.fields(entry)
    local have =
      { uid = tonumber(fields[3]), comment = fields[5], home = fields[6], shell = fields[7] }
    have.gid = gid
    have.group = group
    have.groups = {}
    have.member = {}
    have.home_state = more
    have.password = accounts.fields(more)[2]
    for name in groups:gmatch("%S+") do
      have.member[name] = true
      have.groups[#have.groups + 1] = name ~= group and name or nil
    end
    return have
  end,

  diff = function(want, have)
    local changes = { exists = not have and { from = false, to = true } or nil }
    have = have or { groups = {}, member = {} }
    for _, name in ipairs({ "uid", "group", "home", "shell", "comment", "password" }) do
      local wanted = want[name]
      if
        wanted
        and wanted ~= have[name]
        and not (name == "group" and tostring(wanted) == have.gid)
      then
        changes[name] = { from = have[name], to = wanted }
      end
    end
    local groups = groups_to_set(want, have)
    changes.groups = groups and { from = have.groups[1] and have.groups, to = groups }
    return changes
  end,

  change = function(want, have, changes)
    local words = {}
    local function add(...)
      table.move({ ... }, 1, select("#", ...), #words + 1, words)
    end
    for _, flag in ipairs(FLAGS) do
      if changes[flag[1]] then
        add(flag[2], want[flag[1]])
      end
    end
    if changes.groups and (want.only_groups or not have) then
      add("-G", table.concat(changes.groups.to, ","))
    elseif changes.groups then
      add("-a", "-G", table.concat(want.groups, ","))
    end
    local script = have and words[1] and sh("usermod %s %s\n", words, want.name) or ""
    if not have then
      add((want.system and "-r" or "-") .. (want.create_home and "m" or "M"))
      -- useradd refuses to make the user's own group if one of that name is there already. The user
      -- is then listed in it, which tells a removal that the group did not come with the user.
      local own = want.group and ""
        or sh('[ -z "$(account group %s)" ] || set -- -g %s\n', want.name, want.name)
      script = own
        .. sh('useradd "$@" %s %s\n', words, want.name)
        .. sh('[ $# = 0 ] || usermod -a -G "$2" %s\n', want.name)
    end
    local password = changes.password and ("%s:%s\n"):format(want.name, want.password)
    return script .. (password and sh("put %s | chpasswd -e", password) or "")
  end,

  remove = function(want, have)
    local script = sh("remove_user %s %s\n", want.name, want.group or "")
    if have.home_state == "pristine" and want.create_home then
      return sh("state=$(home_state %s)\n", want.name)
        .. script
        .. sh('[ "$state" != pristine ] || rm -rf %s', have.home)
    end
    local kept = have.home_state == "used" and ("its home %s holds other data"):format(have.home)
    return script, { kept = kept or nil }
  end,
})

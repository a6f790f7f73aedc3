local accounts = require("moonherd.stdlib.support.accounts")
local herd = require("moonherd")
local lines = require("moonherd.stdlib.support.lines")
local paths = require("moonherd.stdlib.support.paths")
local rules = require("moonherd.stdlib.support.rules")

local sh = herd.sh

-- Only root may say -u. A crontab that cannot be read must not pass for an empty one, as it would
-- then be overwritten.
local LIBRARY = accounts.LIBRARY
  .. paths.LIBRARY
  .. [[
crontab_as() {
  if [ -z "$1" ] || [ "$1" = "$(id -un)" ]; then crontab "$2"; else crontab -u "$1" "$2"; fi
}
crontab_of() {
  { why=$(LC_ALL=C crontab_as "$1" -l 2>&1 >&3); } 3>&1 && return
  case $why in *'no crontab for'* | *"can't open"*'No such file'*) ;; *) refuse "$why" ;; esac
}
]]

local INSTALL = [[
user=%s
now=$(crontab_of "$user")
[ "$now" = %s ] || refuse 'the crontab was changed by something else meanwhile'
]]

---@param want table
---@param have table
---@return string script
local function install(want, have)
  local old = have.old:match("^.*[^\n]") or ""
  local write = have.text == "" and 'crontab_as "$user" -r'
    or sh('put %s | crontab_as "$user" -', have.text)
  return sh(INSTALL, want.user or "", old) .. write
end

return herd.resource({
  name = "cron",
  key = "name",
  properties = {
    name = "String[1]",
    schedule = "Optional[String[1]]",
    command = "Optional[String[1]]",
    user = { type = "Optional[String[1]]", replace = true },
  },
  library = LIBRARY,

  check = function(want)
    local schedule = want.schedule or ""
    local fields = ("^%s*" .. ("[%w*,/~-]+"):rep(5, "%s+") .. "%s*$")
    if not want.absent and rules.given(want, "schedule", "command") < 2 then
      return "it needs a schedule and a command"
    elseif want.schedule and not (schedule:find(fields) or schedule:find("^@%l+$")) then
      return '\'schedule\' must have five fields, such as "*/5 * * * *", or be one such as "@daily"'
    end
    return rules.one_line(want, "name", "schedule", "command")
      or want.user and accounts.check_name(want.user)
  end,

  identity = function(want)
    return ("cron:%s:%s"):format(want.user or "", want.name)
  end,

  probe = function(want)
    local gone = want.absent
      and want.user
      and sh('[ -n "$(account passwd %s)" ] || exit 0\n', want.user)
    return (gone or "") .. sh("crontab_of %s", want.user or "")
  end,

  read = function(want, found)
    local have, label = { old = found.stdout, exists = false }, "# moonherd: " .. want.name
    -- To cron, a bare percent sign ends the command.
    have.wanted = not want.absent and want.schedule .. " " .. want.command:gsub("\\?%%", "\\%%")
    local list, job_at = lines.split(have.old), nil
    have.text = lines.rewrite(have.old, function(line, index)
      if line == label then
        have.exists = true
        job_at = (list[index + 1] or ""):find("^%s*[%d*@]") and index + 1
        return have.wanted and (job_at and line or line .. "\n" .. have.wanted)
      elseif index == job_at then
        have.job = line
        return have.wanted
      end
    end)
    if have.wanted and not have.exists then
      have.text = lines.rewrite(have.old, function() end, label .. "\n" .. have.wanted)
    end
    return have
  end,

  diff = function(_, have)
    return have.text ~= have.old and { job = { from = have.job, to = have.wanted } } or nil
  end,

  change = install,
  remove = install,
})

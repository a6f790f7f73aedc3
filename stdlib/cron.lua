local accounts = require("moonherd.stdlib.support.accounts")
local herd = require("moonherd")
local library = require("moonherd.stdlib.support.library")
local lines = require("moonherd.stdlib.support.lines")
local rules = require("moonherd.stdlib.support.rules")

local sh = herd.sh

---@param want table
---@param have table
---@return string script
local function install(want, have)
  local old = have.old:match("^.*[^\n]") or ""
  local user = want.user or ""
  local write = have.text == "" and sh("crontab_as %s -r", user)
    or sh("put %s | crontab_as %s -", have.text, user)
  return sh("expect_crontab %s %s\n", user, old) .. write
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
  library = library("accounts", "paths", "cron"),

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
    local have = { old = found.stdout, exists = false }
    local label = "# moonherd: " .. want.name
    -- To cron, a bare percent sign ends the command.
    have.wanted = not want.absent and want.schedule .. " " .. want.command:gsub("\\?%%", "\\%%")
    local list = lines.split(have.old)
    local job_at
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

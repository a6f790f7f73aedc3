local accounts = require("moonherd.stdlib.support.accounts")
local herd = require("moonherd")
local library = require("moonherd.stdlib.support.library")
local lines = require("moonherd.stdlib.support.lines")
local rules = require("moonherd.stdlib.support.rules")

local sh = herd.sh

local KEYS = "./authorized_keys"

---@param line string
---@return string? blob The key itself, whatever options and comment stand around it.
local function blob_of(line)
  local bare = line:gsub('\\"', ""):gsub('"[^"]*"', "")
  return not bare:find("^%s*#") and bare:match("[%w.@-]+%s+(AAAA[%w+/]+=*)") or nil
end

return herd.resource({
  name = "authorized_key",
  key = "user",
  properties = {
    user = "String[1]",
    key = { type = "String[1]", replace = true },
    options = "Optional[String[1]]",
  },
  library = library("accounts", "paths", "authorized_key"),

  check = function(want)
    want.key = want.key:gsub("^\u{FEFF}", ""):match("^%s*(.*%S)") or "" -- As read from a .pub file.
    if want.key:find("PRIVATE KEY", 1, true) or not blob_of(want.key) then
      return "'key' must be a public key, as in a .pub file"
    end
    return accounts.check_name(want.user) or rules.one_line(want, "key", "options")
  end,

  title = function(want)
    local comment = want.key:match("AAAA[%w+/]+=*%s+(.+)$")
    return ("%s: %s"):format(want.user, comment or ("..." .. want.key:sub(-12)))
  end,

  identity = function(want)
    return ("authorized_key:%s:%s"):format(want.user, blob_of(want.key))
  end,

  probe = function(want)
    return sh("describe_keys %s", want.user)
  end,

  read = function(want, found)
    local entry, rest = found.stdout:match("^(.-)\n(.*)")
    if rest == "" and want.absent then
      return nil
    elseif rest == "" then
      error(entry == "" and "there is no such user" or "the user has no home directory", 0)
    end
    local fields = accounts.fields(entry)
    local blob = blob_of(want.key)
    local sha256, text = rest:match("^home\n(%x+)[^\n]*\n(.*)")
    local have = { uid = fields[3], gid = fields[4], home = fields[6], old = text or "" }
    have.file = { exists = sha256 ~= nil, sha256 = sha256 }
    have.wanted = not want.absent and (want.options and want.options .. " " or "") .. want.key
    have.text = lines.rewrite(have.old, function(line)
      if blob_of(line) == blob then
        local repeated = have.line ~= nil
        have.line = have.line or line
        return not repeated and have.wanted
      end
    end)
    have.exists = have.line ~= nil
    have.text = have.exists and have.text
      or lines.rewrite(have.old, function() end, have.wanted or nil)
    return have
  end,

  diff = function(_, have)
    return have.text ~= have.old and { key = { from = have.line, to = have.wanted } } or nil
  end,

  change = function(_, have)
    local how = have.file.exists and {} or { mode = "0600", owner = have.uid, group = have.gid }
    local write, input = lines.write(KEYS, how, have.file, have.text)
    local account = have.uid .. ":" .. have.gid
    local script = sh("cd -P %s\n", have.home)
      .. sh("[ -e .ssh ] || { mkdir -m 700 .ssh; chown -h %s .ssh; }\n", account)
      .. "enter_ssh\n"
    return script .. write, input
  end,

  remove = function(want, have)
    local script, input = lines.shrink(KEYS, want, have.file, have.text, true)
    local tidy = have.text == "" and "\ncd ..; rmdir .ssh 2>/dev/null || :" or ""
    return sh("cd -P %s; enter_ssh\n", have.home) .. script .. tidy, { input = input }
  end,
})

local herd = require("moonherd")
local library = require("moonherd.stdlib.support.library")
local lines = require("moonherd.stdlib.support.lines")

local sh = herd.sh

---Debian and Alpine repeat the zone's name there, and some programs go by it.
local NAME_FILE = "/etc/timezone"

return herd.resource({
  name = "timezone",
  key = "name",
  properties = { name = { type = "String[1]", replace = false } },
  library = library("paths", "timezone"),

  check = function(want)
    if ("/" .. want.name):gsub("/%a[%w_+-]*", "") ~= "" then
      return 'that cannot be the name of a time zone, such as "Europe/Berlin"'
    end
  end,

  identity = function()
    return "timezone"
  end,

  declares = function()
    return { "/etc/localtime", NAME_FILE }
  end,

  file = function()
    return NAME_FILE, true
  end,

  probe = function(want)
    return sh("describe_zone %s", want.name)
  end,

  read = function(_, found)
    return { name = found.text:match("zoneinfo/(.+)") or found.text, file = lines.read(found) }
  end,

  diff = function(want, have)
    local is_misnamed = have.file.exists and have.file.text:match("%S+") ~= want.name
    return {
      name = have.name ~= want.name and { from = have.name, to = want.name } or nil,
      content = is_misnamed and lines.change(want, have.file, want.name .. "\n") or nil,
    }
  end,

  change = function(want, have, changes)
    local link = changes.name and sh("set_zone %s\n", want.name) or ""
    local write = changes.content and lines.write(NAME_FILE, want, have.file, want.name .. "\n")
    return link .. (write or "")
  end,
})

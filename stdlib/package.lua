local herd = require("moonherd")
local library = require("moonherd.stdlib.support.library")

local sh = herd.sh

---@param wants table[]
---@return string script
local function transaction(wants)
  local absent = wants[1].absent
  local words = {}
  local checks = {}
  for i, want in ipairs(wants) do
    words[#words + 1] = want.name
    words[#words + 1] = not absent and (want.version or "") or nil
    checks[i] = sh("package_expect %s %s\n", absent and "gone" or "there", want.name)
  end
  return sh(absent and "package_remove %s\n" or "package_install %s\n", words)
    .. table.concat(checks)
end

return herd.resource({
  name = "package",
  key = "name",
  properties = { name = "String[1]", version = "Optional[String[1]]" },
  library = library("package"),

  check = function(want)
    if not want.name:find("^%w[%w_.+:@-]*$") or want.name:find("%-$") then
      return "that cannot be the name of a package"
    elseif want.version and not want.version:find("^%d[%w_.,+:~^-]*$") then
      return "'version' must be an exact one, such as \"1.22.1-9\""
    end
  end,

  probe = function(want)
    return sh("package_manager && package_version %s", want.name)
  end,

  read = function(want, found)
    local manager, version = found.text:match("^(%S+)\n(.+)")
    -- RPM is asked without the epoch, and takes a version without its release.
    local rpm_version = (manager == "dnf" or manager == "yum")
      and want.version
      and want.version:gsub("^%d+:", "")
    if rpm_version and (rpm_version == version or rpm_version == version:match("^(.*)%-")) then
      version = want.version
    end
    return version and { version = version }
  end,

  change = function(want)
    return transaction({ want })
  end,

  remove = function(want)
    return transaction({ want })
  end,

  together = function(want)
    return want.absent and "remove" or "install"
  end,

  change_all = transaction,
})

local herd = require("moonherd")
local library = require("moonherd.stdlib.support.library")
local lines = require("moonherd.stdlib.support.lines")
local paths = require("moonherd.stdlib.support.paths")
local rules = require("moonherd.stdlib.support.rules")

---@param value any
---@return string
local function tidy(value)
  return (tostring(value):gsub("%s+", " "):gsub("^ ", ""):gsub(" $", ""))
end

return herd.resource({
  name = "sysctl",
  key = "name",
  properties = {
    name = "String[1]",
    value = "Optional[Variant[String[1], Integer]]",
    file = {
      type = "String[1]",
      path = true,
      replace = true,
      default = "/etc/sysctl.d/99-moonherd.conf",
    },
  },
  library = library("paths", "sysctl"),

  check = function(want)
    if not want.name:find("^%w[%w_./:@-]*$") or want.name:find("%.%.") then
      return "that cannot be the name of a kernel setting"
    end
    return not (want.value or want.absent) and "'value' is missing"
      or rules.one_line({ value = tostring(want.value) }, "value")
  end,

  file = function(want)
    return want.file, true
  end,

  probe = function(want)
    return herd.sh("sysctl -n %s 2>/dev/null || :", want.name)
  end,

  read = function(want, found)
    local have = { file = lines.read(found), live = tidy(found.stdout), exists = false }
    local value = tidy(want.value)
    local setting = not want.absent and want.name .. " = " .. value
    have.text = lines.rewrite(have.file.text, function(line)
      local name, saved = line:match("^%s*([^%s=]+)%s*=(.*)")
      if name == want.name then
        have.exists = true
        return setting and (tidy(saved) == value and line or setting)
      end
    end)
    if setting and not have.exists then
      paths.need_parent(want.file, have.file)
      have.text = lines.rewrite(have.text, function() end, setting)
    end
    return have
  end,

  diff = function(want, have)
    local value = tidy(want.value)
    return {
      value = have.live ~= value and { from = have.live, to = value } or nil,
      content = lines.change(want, have.file, have.text),
    }
  end,

  change = function(want, have, changes)
    local set = changes.value and herd.sh("sysctl_set %s %s\n", want.name, changes.value.to) or ""
    if not changes.content then
      return set
    end
    local write, input = lines.write(want.file, want, have.file, have.text)
    return set .. write, input
  end,

  predict = function(want, have)
    return have.text ~= "" and lines.predict(want, have.file, have.text) or nil
  end,

  remove = function(want, have)
    local script, input = lines.shrink(want.file, want, have.file, have.text, true)
    return script, { input = input, kept = "the running kernel keeps the value until it reboots" }
  end,
})

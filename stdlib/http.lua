local herd = require("moonherd")
local library = require("moonherd.stdlib.support.library")
local requests = require("moonherd.stdlib.support.requests")
local rules = require("moonherd.stdlib.support.rules")

local STATUS = "Integer[200, 599]"

---@param want table
---@return integer[]
local function statuses_of(want)
  return type(want.status) == "table" and want.status or { want.status }
end

---@param want table
---@return boolean
local function expects_redirect(want)
  for _, status in ipairs(statuses_of(want)) do
    if status // 100 == 3 then
      return true
    end
  end
  return false
end

return herd.resource({
  name = "http",
  key = "url",
  properties = {
    url = { type = "String[1]", sensitive = true, replace = false },
    status = { type = ("Variant[%s, Array[%s, 1]]"):format(STATUS, STATUS), default = 200 },
    body = { type = "Optional[String[1]]", sensitive = true },
    timeout = { type = "Numeric[0]", default = 60 },
    headers = requests.HEADERS,
  },
  waits = true,
  library = library("paths", "http"),

  check = function(want)
    return requests.check(want) or rules.one_line(want, "body")
  end,

  prepare = requests.prepare,

  identity = function() end,

  probe = function(want)
    return herd.sh(
      "await_health %s %s %s %s %s %s %s",
      want.url,
      requests.header_lines(want),
      want.is_private and "yes" or "",
      expects_redirect(want) and "" or "yes",
      table.concat(statuses_of(want), " "),
      want.body or "",
      math.ceil(want.timeout)
    )
  end,

  read = function(want, found)
    local verdict, why = found.text:match("^(%l*) ?(.*)")
    if verdict == "unhealthy" then
      error(("not healthy after %g seconds: %s"):format(want.timeout, why), 0)
    elseif verdict ~= "healthy" then
      error(why, 0)
    end
    return {}
  end,
})

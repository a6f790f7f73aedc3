---What a flag's value may be.
local M = {}

---@class moonherd.FlagKind
---@field name string How an error calls it.
---@field read fun(text: string): any Gives nil for a wrong value.

---@type moonherd.FlagKind
M.count = {
  name = "a whole number",
  read = function(text)
    return text:find("^%d+$") and math.tointeger(tonumber(text)) or nil
  end,
}

local SECONDS_IN = { [""] = 1, s = 1, m = 60, h = 3600, d = 86400 }

---@type moonherd.FlagKind
M.seconds = {
  name = "a time such as 30, 0.5, 90s, 10m or 2h",
  read = function(text)
    local digits, unit = text:match("^([%d.]+)([smhd]?)$")
    local number = tonumber(digits)
    return number and number > 0 and number * SECONDS_IN[unit] or nil
  end,
}

---@type moonherd.FlagKind
M.assignment = {
  name = "NAME=VALUE",
  read = function(text)
    local name, value = text:match("^([^=]+)=(.*)$")
    return name and { name = name, value = value }
  end,
}

return M

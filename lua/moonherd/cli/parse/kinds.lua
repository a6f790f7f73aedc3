---What a flag's value may be.
local options = require("moonherd.schema.options")

local M = {}

M.count = options.count

local SECONDS_IN = { [""] = 1, s = 1, m = 60, h = 3600, d = 86400 }

M.seconds = options.readable("a time such as 30, 0.5, 90s, 10m or 2h", function(seconds)
  return seconds > 0
end, function(text)
  local digits, unit = text:match("^([%d.]+)([smhd]?)$")
  local number = tonumber(digits)
  return number and number * SECONDS_IN[unit]
end)

M.assignment = options.readable("NAME=VALUE", options.table.accepts, function(text)
  local name, value = text:match("^([^=]+)=(.*)$")
  return name and { name = name, value = value }
end)

return M

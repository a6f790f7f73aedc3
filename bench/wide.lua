-- Every feature through every interface. bench/support/case.lua says how to write a case.
local growth = require("bench.support.growth")

local cases = {}
for area in ("actions fibers plans plays resources inventory state bare"):gmatch("%a+") do
  for _, case in ipairs(require("bench.wide." .. area)) do
    cases[#cases + 1] = case
  end
end

return growth("Every feature, at a usual size and at ten times that", { hosts = 10 }, cases)

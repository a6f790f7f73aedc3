local files = require("tests.support.files")
local peers = require("bench.support.peers")

local STEPS, ITEMS = 200, 100

local STEP = [[
  - name: sum%d
    eval: |
      %d.map |$n| { "host${n}" }.filter |$name| { $name =~ /\d$/ }.size + $sum%d
]]

return {
  title = "A YAML plan of 200 steps that each work through 100 names",
  contenders = function(bench)
    local plan = { "parameters: { sum0: { default: 0 } }\nsteps:\n" }
    for step = 1, STEPS do
      plan[#plan + 1] = STEP:format(step, ITEMS, step - 1)
    end
    plan[#plan + 1] = ("return: $sum%d\n"):format(STEPS)
    files.write(bench.directory .. "/modules/sums/plans/init.yaml", table.concat(plan))
    local arguments = { "plan", "run", "sums", "--format", "json" }
    return { peers.moonherd(arguments), peers.bolt(arguments) }
  end,
  check = function(_, run)
    assert(tonumber(run.stdout) == STEPS * ITEMS, "it printed " .. run.stdout)
  end,
}

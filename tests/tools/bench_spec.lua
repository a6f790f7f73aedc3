local files = require("tests.support.files")
local process = require("tests.support.process")

local WORKLOAD = [[
local function taking(name, seconds)
  return { name = name, command = "echo " .. seconds, self_timed = true }
end
return {
  title = "Sample",
  contenders = function()
    local absent = { name = "absent", needs = "no-such-program" }
    return { taking("ours", 2), taking("slow", 6), taking("cheat", 0), absent }
  end,
  check = function(_, run) assert(run.stdout ~= "0\n", "it did nothing") end,
  goals = { { times = 3, than = "slow" }, { under = 1 }, { times = 1, than = "cheat" } },
}
]]

describe("the benchmarks' frame #plain", function()
  it("gives ratios and verdicts, and no figure to a run that fails its check", function()
    local workload = files.write(files.directory() .. "/sample.lua", WORKLOAD)
    local run = process.run({ "lua5.4", "bench/support/run.lua", workload, 2, "" })
    assert.equal(1, run.status)
    assert.matches("| slow | 6 |[^\n]* 3× |\n| cheat | FAILED[^\n]*\n\n", run.stdout)
    assert.matches("held: 3× as fast as slow", run.stdout)
    assert.matches("MISSED: under 1 s", run.stdout)
    assert.matches("not measured: 1× as fast as cheat", run.stdout)
  end)
end)

local files = require("tests.support.files")
local peers = require("bench.support.peers")

local COUNT = 1000

-- Each command waits for a line from a FIFO, and those are written only when all have begun.
local PLAN = [[
local uv = require("luv")
local fleet = herd.new({ concurrency = COUNT })
local targets, begun, gate, threads = {}, 0, "GATE", nil
for n = 1, COUNT do
  targets[n] = "local://t" .. n
end
local held = assert(uv.fs_open(gate, "r+", 0))
fleet.run_command(("exec <%s; echo begun; read _"):format(gate), targets, {
  on_output = function()
    begun = begun + 1
    if begun == COUNT then
      threads = io.open("/proc/self/status"):read("a"):match("Threads:%s*%d+")
      uv.fs_write(held, ("\n"):rep(COUNT))
    end
  end,
})
fleet.close()
return threads]]

return {
  title = "1,000 local targets in flight at once",
  contenders = function()
    local gate = files.scratch() .. "/gate"
    require("tests.support.process").check({ "mkfifo", gate })
    return { peers.plan((PLAN:gsub("%u%u%u%u+", { COUNT = COUNT, GATE = gate }))) }
  end,
  check = function(_, run)
    assert(tonumber(run.stdout:match("Threads:%D*(%d+)")) < 20, "too many threads")
  end,
}

local loop = require("moonherd.transport.shell.posix.loop")
local needs = require("tests.support.needs")
local process = require("tests.support.process")

describe("the runner's loop #plain", function()
  -- It starts no process, so there is none to be taken for the job's.
  local DAWDLE = "_i=0;while [ $((_i += 1)) -lt 50000 ];do :;done;"

  for kind, shell in pairs({ relayed = "dash", piped = "bash" }) do
    it("stops a job that starts after the channel has ended, when " .. kind, function()
      local slow, count = loop[kind]:gsub("_isolated%(%) { ", "%0" .. DAWDLE)
      assert.equal(1, count)
      local boot = (kind == "relayed" and loop.start_relays or "") .. loop.await_loop
      local job = "_job(){ sleep 10;echo ran on;};_watched"
      local input = ("TAG _tag=T;%s%s\nT %s\n"):format(loop.common, slow, job)
      local run = process.run({ needs.program(shell), "-c", boot }, { stdin = input })
      assert.not_matches("ran on", run.stdout)
      assert.matches("@T.@", run.stdout, 1, true)
    end)
  end
end)

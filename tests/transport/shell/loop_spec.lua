local files = require("tests.support.files")
local needs = require("tests.support.needs")
local process = require("tests.support.process")

local sh = require("moonherd.scripts")["transport/shell/posix/runner"]

describe("the runner's loop #plain", function()
  -- It starts no process, so there is none to be taken for the job's.
  local DAWDLE = "_i=0;while [ $((_i += 1)) -lt 50000 ];do :;done;"

  for kind, shell in pairs({ relayed = "dash", piped = "bash" }) do
    it("stops a job that starts after the channel has ended, when " .. kind, function()
      local slow, count = sh[kind]:gsub("_isolated%(%){ ", "%0" .. DAWDLE)
      assert.equal(1, count)
      local boot = (kind == "relayed" and sh.start_relays or "") .. sh.await_loop
      local job = "_job(){ sleep 10;echo ran on;};_watched"
      local input = ("TAG _tag=T;%s%s\nT %s\n"):format(
        sh.jobs .. sh.stop .. sh.watchdog,
        slow .. sh.loop,
        job
      )
      local run = process.run({ needs.program(shell), "-c", boot }, { stdin = input })
      assert.not_matches("ran on", run.stdout)
      assert.matches("@T.@", run.stdout, 1, true)
    end)

    it("ends when the channel does after a job, when " .. kind, function()
      local boot = (kind == "relayed" and sh.start_relays or "") .. sh.await_loop
      local loop = sh.jobs .. sh.stop .. sh.watchdog .. sh[kind] .. sh.loop
      local input = ("TAG _tag=T;%s\nT _job(){ echo ran;};_watched\n"):format(loop)
      -- The input ends only once the job's status has been printed.
      local feed = '{ cat; until grep -qs @T=0@ "$2"; do sleep .05; done; } | "$0" -c "$1" >"$2"'
      local printed = files.scratch() .. "/" .. kind
      local run = process.run(
        { "sh", "-c", feed, needs.program(shell), boot, printed },
        { stdin = input }
      )
      assert.equal(0, run.status)
      assert.matches("ran\n@T=0@@T.@", files.read(printed), 1, true)
    end)
  end
end)

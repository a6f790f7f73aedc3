local files = require("tests.support.files")
local peers = require("bench.support.peers")

local STEPS, HOSTS = 30, 10
local directory = files.directory()
local marks = directory .. "/marks"

local PLAY = [[
  local tasks = {}
  for i = 1, %d do tasks[i] = { name = "step " .. i, %q, notify = i %% 10 == 0 and "handle" or nil } end
  local recap = herd.play({ targets = %q, gather_facts = "never",
    tasks = { { block = tasks, rescue = { "false" } } }, handlers = { { name = "handle", %q } } })
]]

-- A transport that does nothing, so that only the play's and the executor's own work is left.
local NULL = [[
  local herd, targets = nil, {}
  for i = 1, %d do targets[i] = "null://h" .. i end
  herd = require("moonherd")
  local output = require("moonherd.core.result").output()
  require("moonherd.transport").register(require("moonherd.runtime").current(), "null", {
    batch = function(_, batch, _, report) report(batch[1], { exit_code = 0, output = output }) end })
  local tasks = {}
  for i = 1, 100 do tasks[i] = "true" end
  local recap = herd.play({ targets = targets, gather_facts = "never", tasks = tasks })
  print(#recap.targets, recap.hosts[recap.names[#targets] ].ok)
]]

return {
  {
    title = "A play of 30 steps and a handler on 10 hosts, 20 ms away",
    fleet = { hosts = HOSTS, latency = 20 },
    goals = { { times = 20, than = "Ansible" }, { times = 10, than = "Mitogen" } },
    contenders = function(bench)
      local mark = files.write(directory .. "/mark", "#!/bin/sh\necho >>" .. marks, "755")
      local function playbook()
        local tasks = {}
        for i = 1, STEPS do
          tasks[i] =
            { name = "step " .. i, command = mark, notify = i % 10 == 0 and "handle" or nil }
        end
        return {
          tasks = { { block = tasks, rescue = { { command = "false" } } } },
          handlers = { { name = "handle", command = mark } },
        }
      end
      return {
        peers.plan(PLAY:format(STEPS, mark, "fleet", mark)),
        peers.mitogen(bench, playbook()),
        peers.ansible(bench, playbook()),
      }
    end,
    before = function()
      files.write(marks, "", "666")
    end,
    check = function()
      assert(#files.read(marks) == (STEPS + 1) * HOSTS, "not every step ran once")
    end,
  },
  {
    title = "A play of 100 steps on a null transport",
    goals = { { under = 10 }, { of = "1,000 hosts", under = 1 } },
    contenders = function()
      return {
        peers.lua(NULL:format(10000), "10,000 hosts"),
        peers.lua(NULL:format(1000), "1,000 hosts"),
      }
    end,
    check = function(_, run, contender)
      assert(run.stdout == contender.name:gsub("%D", "") .. "\t100\n", "not every step ran")
    end,
  },
}

local files = require("tests.support.files")
local peers = require("bench.support.peers")
local process = require("tests.support.process")

local COUNT, DESTINATION = 20, "/srv/apply"

local PLAN = [[
local std = require("moonherd.stdlib")
herd.apply("fleet", function(target)
  local list = {}
  for n = 1, %d do
    local path = "%s/" .. target.name .. "/" .. n .. ".conf"
    list[n] = std.file(path, { content = "setting = " .. n .. "\n", mode = "0640" })
  end
  return list
end)]]

local function play()
  local copy = {
    content = "setting = {{ item }}\n",
    dest = DESTINATION .. "/{{ inventory_hostname }}/{{ item }}.conf",
    mode = "0640",
  }
  return { tasks = { { copy = copy, loop = ("{{ range(1, %d) | list }}"):format(COUNT + 1) } } }
end

local function each_file(bench, visit)
  for _, host in ipairs(bench.fleet.names) do
    for n = 1, COUNT do
      visit(("%s/%s/%d.conf"):format(DESTINATION, host, n), ("setting = %d\n"):format(n))
    end
  end
end

local function stamps()
  return process.check({ "find", DESTINATION, "-type", "f", "-printf", "%p %i %C@\n" })
end

local function workload(title, converged)
  local before
  return {
    title = "Converge 20 files on 10 hosts, 20 ms away: " .. title,
    fleet = { hosts = 10, latency = 20 },
    contenders = function(bench)
      local plan = peers.plan(PLAN:format(COUNT, DESTINATION))
      return { plan, peers.mitogen(bench, play()), peers.ansible(bench, play()) }
    end,
    before = function(bench)
      process.check({ "rm", "-rf", DESTINATION })
      each_file(bench, function(path, content)
        files.make_directories(path:match("^(.*)/"))
        if converged then
          files.write(path, content, "640")
        end
      end)
      process.check({ "chown", "-R", "ops:", DESTINATION })
      before = stamps()
    end,
    check = function(bench)
      each_file(bench, function(path, content)
        assert(files.read(path) == content and files.mode(path) == "640", path .. " is wrong")
      end)
      assert(not converged or stamps() == before, "a file was touched")
    end,
    goals = { { times = 10, than = "Mitogen" }, { times = 60, than = "Ansible" } },
  }
end

return { workload("the first run", false), workload("nothing to change", true) }

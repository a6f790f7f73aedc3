---The workloads in which every host runs the same command some number of times, in lock step.
local files = require("tests.support.files")
local peers = require("bench.support.peers")

local function repeated(value, count)
  local list = {}
  for i = 1, count do
    list[i] = value
  end
  return list
end

local function openssh(bench, shape, command)
  local names = bench.fleet.names
  files.write(bench.directory .. "/hosts", table.concat(names, "\n"))
  files.write(bench.directory .. "/password", bench.fleet.password .. "\n")
  local share = "-oControlMaster=auto -oControlPersist=600 -oControlPath="
    .. files.scratch()
    .. "/%h"
  local ssh = "ssh " .. (shape.steps > 1 and share or "") .. " {} "
  ssh = shape.sudo and "sh -c '" .. ssh .. "sudo -S " .. command .. " <password'" or ssh .. command
  local step = ("xargs -a hosts -P %d -I{} %s\n"):format(#names, ssh)
  return { name = "OpenSSH", command = step:rep(shape.steps) }
end

local function contenders(bench, shape, command)
  local steps, password = shape.steps, shape.sudo and bench.fleet.password or nil
  local run_as = password and { "--run-as", "root", "--sudo-password", password } or {}
  local function play(module)
    local tasks = repeated({ [module] = command }, steps)
    return { tasks = tasks, become = shape.sudo, vars = { ansible_become_password = password } }
  end

  local loop = ('for _ = 1, %d do herd.run_command(%q, "fleet") end'):format(steps, command)
  local yaml_step = ("  - { command: %s, targets: fleet }\n"):format(command)
  files.write(bench.directory .. "/plans/init.yaml", "steps:\n" .. yaml_step:rep(steps))
  local sudo = password and (", _sudo=True, _sudo_password=%q"):format(password) or ""
  local operation = ("server.shell(commands=[%q]%s)\n"):format(command, sudo)
  local line = password and "sudo -S " .. command or command
  return {
    peers.plan(loop, run_as),
    peers.asyncssh(bench, { "run", steps, line, password and password .. "\n" }),
    openssh(bench, shape, command),
    peers.pyinfra(bench, "from pyinfra.operations import server\n" .. operation:rep(steps)),
    peers.bolt({ "plan", "run", "spec", table.unpack(run_as) }),
    peers.ansible(bench, play("raw"), "Ansible raw"),
    peers.mitogen(bench, play("command")),
    peers.ansible(bench, play("command")),
  }
end

---`shape` has `title`, `hosts`, `latency`, `steps`, `sudo` and `goals`.
return function(shape)
  local directory = files.directory()
  local marks = directory .. "/marks"
  local mark = '#!/bin/sh\necho "$USER $SSH_CONNECTION" >>' .. marks .. "\n"
  local sudoers = { "Defaults env_keep += SSH_CONNECTION" }
  return {
    title = shape.title,
    goals = shape.goals,
    fleet = { hosts = shape.hosts, latency = shape.latency, sudoers = sudoers },
    contenders = function(bench)
      return contenders(bench, shape, files.write(directory .. "/mark", mark, "755"))
    end,
    before = function()
      files.write(marks, "", "666")
    end,
    check = function()
      local count, steps_of = 0, {}
      for user, host in files.read(marks):gmatch("(%S+) %S+ %d+ (%S+) %d+\n") do
        steps_of[host] = (steps_of[host] or 0) + 1
        assert(user == (shape.sudo and "root" or "ops"), "it ran as " .. user)
        assert(steps_of[host] == count // shape.hosts + 1, host .. " was out of step")
        count = count + 1
      end
      assert(count == shape.hosts * shape.steps, count .. " commands ran")
    end,
  }
end

local files = require("tests.support.files")
local peers = require("bench.support.peers")

local GROUP_SIZE = 100
local PATTERN = "all,&host*,!g0"

---Each gives the lines of an inventory of `count` hosts, in groups `g0`, `g1` and so on.
local WRITERS = {}

function WRITERS.bolt(count)
  local lines = { "config: {ssh: {user: ops}}", "groups:" }
  for i = 0, count - 1 do
    if i % GROUP_SIZE == 0 then
      lines[#lines + 1] = ("- name: g%d\n  vars: {rack: %d}\n  targets:"):format(i // GROUP_SIZE, i)
    end
    lines[#lines + 1] = ("  - name: host%d\n    uri: 10.0.%d.%d"):format(i, i // 250, i % 250)
  end
  return lines
end

function WRITERS.ansible(count)
  local lines = { "[all:vars]", "ansible_user=ops" }
  for i = 0, count - 1 do
    if i % GROUP_SIZE == 0 then
      lines[#lines + 1] = ("[g%d]"):format(i // GROUP_SIZE)
    end
    lines[#lines + 1] = ("host%d ansible_host=10.0.%d.%d"):format(i, i // 250, i % 250)
  end
  return lines
end

---Each group is the child of the next.
function WRITERS.deep(count)
  local lines = WRITERS.ansible(count)
  for i = 1, count // GROUP_SIZE - 1 do
    lines[#lines + 1] = ("[g%d:children]\ng%d\n[g%d:vars]\nlevel=%d"):format(i, i - 1, i, i)
  end
  return lines
end

local function workload(title, format, count, seconds)
  local file = format == "bolt" and "large.yaml" or "large.ini"
  return {
    title = title,
    goals = { { under = seconds } },
    contenders = function(bench)
      files.write(bench.directory .. "/" .. file, table.concat(WRITERS[format](count), "\n"))
      local contenders = { peers.moonherd({ "inventory", "show", "-i", file, "-t", PATTERN }) }
      if format == "ansible" then
        local command = { "ansible", "-i", file, "--list-hosts", PATTERN }
        contenders[2] =
          { name = "Ansible", needs = "ansible", command = command, env = { LC_ALL = "C.UTF-8" } }
      end
      return contenders
    end,
    check = function(_, run)
      local _, listed = run.stdout:gsub("host%d+", "")
      assert(listed == count - GROUP_SIZE, "it listed " .. listed)
    end,
  }
end

return {
  workload("Load and match 25,000 targets", "bolt", 25000, 0.5),
  workload("Load and match 100,000 targets", "bolt", 100000, 2),
  workload("Load and match 25,000 hosts of an Ansible inventory", "ansible", 25000, 0.5),
  workload("The same, with groups nested 250 deep", "deep", 25000, 0.5),
}

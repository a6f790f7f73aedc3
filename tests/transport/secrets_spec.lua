local files = require("tests.support.files")
local fleets = require("tests.support.fleet")
local needs = require("tests.support.needs")
local process = require("tests.support.process")

local WITNESSED = "/tmp/witnessed"

-- Every secret holds "-secret", as the accounts' passwords do. No file but the inventory does.
local PLAN = [[
local herd = require("moonherd")
local secret = herd.sensitive("plan-" .. "secret")
local LOOK = "cat /proc/[0-9]*/cmdline; grep -rIh -e -'secre[t]' -D skip $STAGING /tmp/moonherd-ssh*; :"
return herd.plan({ parameters = { staging = "String" }, run = function(params)
  herd.parallelize(herd.get_targets("all"), function(host)
    for _, how in ipairs({ {}, { run_as = "root" }, { run_as = "app", tty = true } }) do
      local function with(opts)
        opts.run_as, opts.tty = how.run_as, how.tty
        return opts
      end
      local env = { KEY = secret, STAGING = params.staging }
      local seen = host:run_command("exec 2>/dev/null; " .. LOOK .. " " .. secret, with({ env_vars = env, stdin = secret }))
      assert(seen.stdout:find("plan\0run") and not seen.stdout:find("%-secre[t]"), seen.stdout)
      assert(host:run_script("count", with({ env_vars = env, stdin = secret })).text == "22")
      assert(host:run_task("spec::count", { key = secret }, with({})).value.found == 2)
      how.tty = nil
      local path = "kept-" .. host.name
      host:write_file(path, secret, with({}))
      assert(host:read_file(path, with({ sensitive = true })):unwrap() == secret:unwrap())
      host:run_command({ "rm", path }, with({}))
    end
  end)
  print("reached the end")
  herd.run_command("false " .. secret, "all", { stdin = secret })
end })
]]

local TASK = [[#!/bin/sh
echo "{\"found\": $({ cat; echo; printenv PT_key; } | grep -c 'plan-secre[t]')}"
]]

describe("secrets #plain", function()
  local fleet

  setup(function()
    fleet = fleets.start()
    files.write(WITNESSED, "", "666")
    local library = files.shared_directory() .. "/witness.so"
    process.check({ "cc", "-shared", "-fPIC", "-o", library, "tests/support/witness.c" })
    files.write("/etc/ld.so.preload", library .. "\n", "644")
  end)

  local function stay_out_of_sight()
    local staging = files.shared_directory()
    local project = fleet:project({
      ["plan.lua"] = PLAN,
      count = '#!/bin/sh\n{ cat; printenv KEY; } | tr -d "\\n" | wc -c\n',
      ["tasks/count.sh"] = TASK,
      ["tasks/count.json"] = '{"parameters": {"key": {"type": "String", "sensitive": true}}}',
    })
    local inventory = fleet:inventory({ ["private-key"] = fleets.UNSET, tmpdir = staging })
    inventory.groups[1].targets = {
      { name = "by-uri", uri = "ssh://ops:ops-secret@127.1.0.1" },
      {
        name = "by-openssh",
        uri = "127.1.0.2",
        config = { ssh = { password = "ops-secret", ["native-ssh"] = true } },
      },
    }
    files.write(project .. "/inventory.yaml", require("moonherd").json.encode(inventory))
    files.write(WITNESSED, "")
    local logging = { "--log-level", "trace", "--log-file", "log", "--verbose" }
    local argv = { "plan", "run", "plan.lua", "staging=" .. staging, table.unpack(logging) }
    local run = process.moonherd(argv, { cwd = project, timeout = 240 })
    assert.truthy(run.stdout:find("reached the end"), run.stderr:sub(-2000))

    local witnessed = files.read(WITNESSED)
    assert.matches("sudo\0-H\0-u\0app", witnessed, 1, true)
    assert.matches("askpass", witnessed, 1, true)
    local kept = files.read_tree(project)
    kept["inventory.yaml"] = nil
    assert.truthy(kept.log and kept[".rerun.json"])
    kept.processes, kept.stdout, kept.stderr, kept.sshd =
      witnessed, run.stdout, run.stderr, fleet:log()
    for place, text in pairs(kept) do
      assert.is_nil(
        type(text) == "string" and text:match("[^\0\n]?%w*%-secret[^\0\n]*") or nil,
        place
      )
    end
    assert.same({}, files.list(staging))
  end

  it("are in no process's arguments on either side, and in no log or file", function()
    stay_out_of_sight()
  end)

  it("are not where printf is a program either #long", function()
    local shell = process.check("readlink -f /bin/sh"):match("[^\n]+")
    process.check({ "mount", "--bind", needs.program("mksh"), shell })
    finally(function()
      process.check({ "umount", "--lazy", shell })
    end)
    stay_out_of_sight()
  end)
end)

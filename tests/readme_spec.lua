local docs = require("tests.support.docs")
local files = require("tests.support.files")
local fleets = require("tests.support.fleet")
local process = require("tests.support.process")

local SHIP = [[
local herd = require("moonherd")

return herd.plan({
  description = "Ship a release, five hosts at a time",
  parameters = {
    targets = { type = "TargetSpec" },
    version = { type = "String[1]", description = "Tag to ship" },
  },
  run = function(params)
    local backup = herd.background(function()
      return herd.run_script("backup.sh", "h1", { arguments = { "--keep", "3" } })
    end)
    herd.upload_file("dist/app.tar.gz", "/tmp/app.tar.gz", params.targets, { mode = "0644" })
    backup:wait()

    herd.parallelize(herd.get_targets(params.targets), function(target)
      target:run_command({ "app-install", params.version }, { run_as = "app", timeout = 60 })
    end, { limit = 5, max_failures = 2 })

    local health = herd.run_command("app-health", params.targets, { catch_errors = true })
    return { unhealthy = health.error_set.names }
  end,
})
]]

describe("the main job", function()
  local fleet

  setup(function()
    fleet = fleets.start({ hosts = 3 })
  end)

  it("runs as the README shows it", function()
    docs.run("README.md", { cwd = fleet:project() })
    assert.equal("1.4\n", files.read("/tmp/app.version"))
  end)

  it("ships a release, from the command and from stock Lua", function()
    local log = files.write(files.shared_directory() .. "/log", "", "666")
    process.check({
      "mount",
      "--bind",
      files.directory({
        ["app-install"] = ('#!/bin/sh\necho "$(id -un) $1 $(cat /tmp/app.tar.gz)" >>%s'):format(
          log
        ),
        ["app-health"] = "#!/bin/sh\ncase $SSH_CONNECTION in *127.1.0.2*) exit 1; esac",
      }),
      "/usr/local/bin",
    })
    local project = fleet:project({
      ["ship.lua"] = SHIP,
      ["backup.sh"] = ('#!/bin/sh\necho "backup $*" >>%s'):format(log),
      ["dist/app.tar.gz"] = "payload",
    }, { ["sudo-password"] = fleet.password })

    local command = { "plan", "run", "ship.lua", "-t", "fleet", "version=1 $x", "--format", "json" }
    assert.equal('{"unhealthy":["h2"]}\n', process.moonherd(command, { cwd = project }).stdout)
    local lua =
      'print(require("moonherd").run_plan("ship.lua", "fleet", { version = "1 $x" }).unhealthy[1])'
    assert.equal("h2\n", process.lua(lua, { cwd = project }).stdout)
    assert.equal(("backup --keep 3\n" .. ("app 1 $x payload\n"):rep(3)):rep(2), files.read(log))
  end)
end)

-- Ships a make-believe app to ~/moonherd-demo on each host. `./dev demo` runs it.
local herd = require("moonherd")
local std = require("moonherd.stdlib")

local APP = [[
#!/bin/sh
. "$(dirname "$0")/app.conf"
echo "version $version is up, with $workers workers"
]]

return herd.plan({
  description = "Configure a small app, and restart it one host at a time",
  parameters = {
    targets = { type = "TargetSpec" },
    version = { type = "Pattern[/^[0-9.]+$/]", description = "The release to ship" },
  },
  run = function(params)
    local targets = herd.get_targets(params.targets)

    -- Slow work goes on in the background while the plan carries on.
    local backup = herd.background("backup", function()
      return targets[1]:run_command("sleep 1; echo backed up", { description = "back up" })
    end)

    local directories = {}
    for _, result in ipairs(herd.run_command("echo ~", targets, { description = "look around" })) do
      directories[result.target] = result.text .. "/moonherd-demo"
    end

    -- Resources say how things should be. The second apply finds nothing to do.
    local function app(target)
      local settings = ("version=%s\nworkers=%d\n"):format(params.version, target.vars.workers or 1)
      return {
        std.directory(directories[target]),
        std.file(directories[target] .. "/app.conf", { content = settings, mode = "0644" }),
        std.file(directories[target] .. "/app", { content = APP, mode = "0755" }),
      }
    end
    herd.apply(targets, app, { description = "configure" })
    herd.apply(targets, app, { description = "configure again" })
    backup:wait()

    -- A rolling restart: the first failure leaves the other hosts alone.
    local status = {}
    herd.parallelize(targets, function(target)
      local command = { directories[target] .. "/app" }
      status[target.name] = target:run_command(command, { description = "restart" }).text
    end, { limit = 1, max_failures = 0 })
    return status
  end,
})

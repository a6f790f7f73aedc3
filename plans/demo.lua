-- Rolls a make-believe app, in ~/moonherd-demo, from one release to the next. A host that is unwell
-- on the new release goes back to the old one, and the rest carry on. `./dev demo` runs it.
local herd = require("moonherd")
local std = require("moonherd.stdlib")

-- Each release but the first refuses more than 32 workers.
local APP = [[
#!/bin/sh
cd "$(dirname "$0")" && . ./app.conf && version=$(cat release) || exit
if [ "$version" != 1.0 ] && [ "$workers" -gt 32 ]; then
  echo "app $version: cannot start $workers workers, the most is 32" >&2
  exit 1
fi
echo "app $version is up"
]]
local STATUS = "~/moonherd-demo/app"

---Resources say how things should be, so a host that has the app already is left as it is.
---@async
---@param targets moonherd.TargetSpec
local function set_up(targets)
  local homes = herd.run_command("echo ~", targets, { read_only = true })
  herd.apply(targets, function(target)
    local app = assert(homes:find(target)).text .. "/moonherd-demo"
    return {
      std.directory(app),
      std.file(app .. "/app", { content = APP, mode = "0755" }),
      std.file(app .. "/app.conf", { content = ("workers=%d\n"):format(target.vars.workers or 4) }),
      std.command("echo 1.0 >release", { cwd = app, creates = app .. "/release" }),
    }
  end)
end

---@param name string
---@param command string
---@return table step
local function in_app(name, command)
  return { name = name, "cd ~/moonherd-demo && " .. command }
end

return herd.plan({
  description = "Ship a release in batches, and roll back where it fails",
  parameters = {
    targets = { type = "TargetSpec" },
    version = { type = "Pattern[/\\A[0-9.]+\\z/]", description = "The release to ship" },
  },
  ---@async
  run = function(params)
    ---@async
    herd.without_default_logging(function()
      set_up(params.targets)
    end)

    herd.play({
      name = "ship " .. params.version,
      targets = params.targets,
      serial = { 1, "100%" }, -- One canary, then the rest.
      max_failures = 1,
      count_rescued = true,
      gather_facts = "never",
      tasks = {
        in_app("drain", "touch drained"),
        {
          block = {
            in_app("install", ("cp release previous && echo %s >release"):format(params.version)),
            { name = "check health", STATUS, changed_when = false },
          },
          rescue = { in_app("roll back", "mv previous release") },
          always = { in_app("undrain", "rm drained") },
        },
      },
    })
    return herd.run_command(STATUS, params.targets, { description = "ask who runs what" })
  end,
})

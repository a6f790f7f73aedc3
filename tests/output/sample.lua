---A run that publishes every type of event that a command without a terminal can.
local Project = require("tests.cli.project")

local PLAN = [[
local std = require("moonherd.stdlib")
herd.out.message("begun")
herd.out.verbose("in detail")
herd.log.info("noted")
herd.run_plan(herd.plan({ parameters = { odd = {} }, run = function()
  herd.run_command("printf 'a\\377'", params.targets)
end }), { odd = { print, 0 / 0 } })
herd.upload_file("big", "copy", "db1")
herd.wait_until_available("db1")
local _ <close> = herd.pool():allocate({ count = 1 })
herd.play({ targets = params.targets, serial = 2, between_batches = 0.001, gather_facts = false,
  tasks = {
    { name = "configure", std.file(os.getenv("PWD") .. "/conf", { content = "new\n" }), throttle = 1, notify = "restart" },
    { name = "check", function(target) target:run_command({ "test", target.name, "!=", "web3" }) end },
  },
  handlers = { { name = "restart", "true" } },
})]]

local STACK = [[
local herd, std = require("moonherd"), require("moonherd.stdlib")
return herd.stack({ declare = function(stack)
  local motd = stack:add("motd", std.file(os.getenv("PWD") .. "/motd", { content = "hello\n" }), { on = "web1" })
  stack:add("check", std.remote_exec({ inline = "false" }), { on = "web2", after = { motd } })
end })]]

---Gives the project and the finished process. `line` is sh text, with `%s` for the command.
return function(line)
  local project = Project.new({
    ["p.lua"] = Project.plan(PLAN),
    ["site.lua"] = STACK,
    big = ("x"):rep(2 << 20),
    conf = "old\n",
  })
  project:run({ "pool", "add", "-t", "db1" })
  return project, project:sh(line:format("moonherd plan run p.lua -t web"))
end

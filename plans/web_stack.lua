-- A web tier's whole life: take hosts from the pool, bootstrap and configure them, grow, shrink,
-- and give everything back.
--
--   moonherd pool add -t fleet
--   moonherd stack up plans/web_stack.lua           takes two hosts
--   moonherd stack up plans/web_stack.lua size=3    bootstraps only the third, and tells all three
--   moonherd stack up plans/web_stack.lua size=1    cleans two hosts, and then releases them
--   moonherd stack destroy plans/web_stack.lua
local herd = require("moonherd")
local std = require("moonherd.stdlib")

return herd.stack({
  description = "Web servers that know each other",
  parameters = {
    size = { type = "Integer[1]", default = 2 },
    root = { type = "String[1]", default = "/tmp/web", description = "Each host's prefix" },
  },
  declare = function(stack, params)
    ---@param rest string
    ---@return fun(target: moonherd.Target): string
    local function in_home(rest)
      return function(target)
        return ("%s-%s%s"):format(params.root, target.name, rest)
      end
    end

    local web = stack:add("web", std.hosts({ count = params.size, os = "linux" }))
    local boot = std.remote_exec({ inline = 'echo "Up: $(uname -sr)"' })
    local booted = stack:add("boot", boot, { on = web })
    local home = std.directory({ path = in_home(""), mode = "0750" })
    local housed = stack:add("home", home, { on = web, after = { booted } })

    local peers = std.file({
      path = in_home("/peers"),
      content = web.names:map(function(names)
        return table.concat(names, "\n") .. "\n"
      end),
    })
    stack:add("peers", peers, { on = web, after = { housed } })
    local reload = std.command("wc -l <peers >serving", {
      name = "reload",
      cwd = in_home(""),
      watch = { peers },
      on_destroy = "rm -f serving",
    })
    stack:add("reload", reload, { on = web })

    return { hosts = web.names, addresses = web.addresses }
  end,
})

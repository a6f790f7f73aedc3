---Puppet's agents, through the orchestrator. `transport/pcp/` has the client.
local options = require("moonherd.transport.options")

---@type moonherd.BuiltinTransport
return {
  -- None has a default here, because the orchestrator's own files come before the defaults.
  options = {
    host = options.TEXT,
    ["service-url"] = options.TEXT,
    cacert = options.PATH,
    ["token-file"] = options.PATH,
    ["task-environment"] = options.TEXT,
    ["job-poll-interval"] = options.SECONDS,
    ["job-poll-timeout"] = options.SECONDS,
    ["read-timeout"] = options.SECONDS,
  },

  own_tasks = true,

  batch_key = function(target)
    return require("moonherd.transport.pcp.settings").key(target)
  end,

  ---@async
  batch = function(...)
    require("moonherd.transport.pcp").batch(...)
  end,

  ---@async
  available = function(target, runtime)
    require("moonherd.transport.pcp").available(target, runtime)
  end,
}

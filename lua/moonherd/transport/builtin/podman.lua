---Containers, through `podman exec`.
local client = require("moonherd.transport.client")
local find_container = require("moonherd.transport.container")
local tables = require("moonherd.base.tables")

---@async
return client.transport(function(target)
  local id, user = find_container(target, { "podman" })
  return {
    user = user,
    command = function(words, tty)
      -- Input may hold any bytes, so none may mean "detach".
      local argv = { "podman", "exec", "--detach-keys=", tty and "-it" or "-i", id }
      return tables.extend(argv, words)
    end,
  }
end)

---Containers, through `podman exec`.
local options = require("moonherd.transport.options")
local tables = require("moonherd.base.tables")

---@async
---@param target moonherd.Target
---@return moonherd.ClientExec
local function find(target)
  local id, user = require("moonherd.transport.container").find(target, { "podman" })
  return {
    user = user,
    command = function(words, tty)
      -- Input may hold any bytes, so none may mean "detach".
      local argv = { "podman", "exec", "--detach-keys=", tty and "-it" or "-i", id }
      return tables.extend(argv, words)
    end,
  }
end

---@type moonherd.BuiltinTransport
return {
  options = options.CONTAINER,
  find = find,
}

---Containers, through `docker exec`.
local options = require("moonherd.transport.options")
local tables = require("moonherd.base.tables")
local text = require("moonherd.base.text")

---On a terminal some keys always mean "detach", so these are ones that no input will hold.
local DETACH = "--detach-keys=ctrl-^,ctrl-_,ctrl-],ctrl-x,ctrl-q,ctrl-^,ctrl-y,ctrl-]"

---Docker gives a terminal only to a client that has one, which util-linux's `script` lends it.
---@param argv string[]
---@return string[]
local function on_terminal(argv)
  local command = "exec " .. text.shell_join(argv)
  return { "env", "SHELL=/bin/sh", "script", "-qec", command, "/dev/null" }
end

---@async
---@param target moonherd.Target
---@return moonherd.ClientExec
local function find(target)
  local url = target.transport_config["service-url"]
  local docker = { "docker", url and "--host=" .. url }
  local id, user = require("moonherd.transport.container").find(target, docker)
  return {
    user = user,
    command = function(words, tty)
      local exec = tty and { "exec", "-it", DETACH, id } or { "exec", "-i", id }
      local argv = tables.extend(tables.extend(tables.merge(docker), exec), words)
      return tty and on_terminal(argv) or argv
    end,
  }
end

---@type moonherd.BuiltinTransport
return {
  options = tables.merge(options.CONTAINER, { ["service-url"] = options.TEXT }),
  find = find,
}

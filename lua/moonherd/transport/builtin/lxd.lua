---LXD's instances, through `lxc exec`.
local options = require("moonherd.transport.options")
local tables = require("moonherd.base.tables")

---@async
---@param target moonherd.Target
---@return moonherd.ClientExec
local function find(target)
  local client = require("moonherd.transport.client")
  local name = target.host or target.name
  local address = target.transport_config.remote .. ":" .. name
  -- The name is only a filter there, which also lets longer names through.
  local listed = client.ask(target, { "lxc", "list", "--format=json", "--", address })
  local found = tables.find(listed, function(instance)
    return instance.name == name
  end)
  if not found then
    client.fail(target, "Could not find a container with name or ID matching '%s'", address)
  elseif found.status ~= "Running" then
    client.fail(target, "The container '%s' is not running: it is %s", name, found.status:lower())
  end
  return {
    user = "root",
    command = function(words, tty)
      local mode = tty and "--mode=interactive" or "--mode=non-interactive"
      return tables.extend({ "lxc", "exec", mode, "--", address }, words)
    end,
  }
end

---@type moonherd.BuiltinTransport
return {
  options = tables.merge(options.CONTAINER, { remote = options.default(options.TEXT, "local") }),
  find = find,
}

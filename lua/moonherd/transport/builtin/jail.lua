---FreeBSD's jails, through `jexec`.
local errors = require("moonherd.base.errors")
local options = require("moonherd.transport.options")
local tables = require("moonherd.base.tables")

---@async
---@param target moonherd.Target
---@return moonherd.ClientExec
local function find(target)
  local client = require("moonherd.transport.client")
  local name = target.host or target.name
  local user = target.user or "root"
  local listed = client.ask(target, { "jls", "--libxo=json" })["jail-information"] or {}
  local found = tables.filter(listed.jail or {}, function(jail)
    return jail.hostname == name
  end)
  if not found[1] then
    client.fail(target, "Could not find a running jail with the hostname '%s'", name)
  elseif found[2] then
    client.fail(target, "%d jails have the hostname '%s'", #found, name)
  end
  return {
    user = user,
    command = function(words, tty)
      if tty then
        error(errors.new("bolt/not-supported-error", "The jail transport has no tty"))
      end
      return tables.extend({ "jexec", "-l", "-U", user, tostring(found[1].jid) }, words)
    end,
  }
end

---@type moonherd.BuiltinTransport
return {
  options = tables.merge(options.CONTAINER, { user = options.TEXT }),
  find = find,
}

---How to reach one host: the inventory's settings, over those of ssh_config.
local config = require("moonherd.transport.ssh.config")
local failure = require("moonherd.transport.ssh.failure")
local keywords = require("moonherd.transport.ssh.keywords")
local tables = require("moonherd.base.tables")
local tokens = require("moonherd.transport.ssh.tokens")

local M = {}

local CONNECT_TIMEOUT, KEEPALIVE_INTERVAL, KEEPALIVE_COUNT = 10, 15, 3
local HOPS_MAX = 10

---@class moonherd.SshRoute
---@field runtime moonherd.Runtime
---@field settings table Under the inventory's names.
---@field options moonherd.SshOptions
---@field hops integer How many routes lead through this one; 0 for a target's own.
---@field timeout number
---@field known_types table<string, true>? Its host key types, once they had to be searched for.
---@field without_rsa boolean? It turned out to take no RSA keys.
---@field without_keys boolean? It turned out to hang up before the password's turn.
local Route = {}
Route.__index = Route

---@async
---@param runtime moonherd.Runtime
---@param settings table
---@param hops integer?
---@return moonherd.SshRoute
function M.new(runtime, settings, hops)
  if not settings.host or settings.host == "" then
    failure.raise("CONNECT_ERROR", "it has no host; give it a uri, or host under config.ssh")
  end
  local sources = settings["load-config"] ~= false and runtime:part(config.load) or {}
  local options = config.resolve(sources, {
    alias = settings.host:match("^%[(.*)%]$") or settings.host,
    port = settings.port,
    user = settings.user,
    proxyjump = settings.proxyjump,
  })
  for _, keyword in ipairs({ "proxyjump", "proxycommand", "controlpath" }) do
    if options[keyword] and options[keyword]:lower() == "none" then
      options[keyword] = nil
    end
  end
  local timeout = settings["connect-timeout"] or options.connecttimeout or 0
  return setmetatable({
    runtime = runtime,
    settings = settings,
    options = options,
    hops = hops or 0,
    timeout = timeout > 0 and timeout or CONNECT_TIMEOUT,
  }, Route)
end

---@param text string From ssh_config.
---@return string
function Route:path(text)
  return tokens.path(text, self.options)
end

---@return integer interval Seconds; 0 for none.
---@return integer count
function Route:keepalive()
  local interval = self.options.serveraliveinterval or KEEPALIVE_INTERVAL
  local count = self.options.serveralivecountmax or KEEPALIVE_COUNT
  -- libssh2 sends at most one in two seconds.
  return count > 0 and interval > 0 and math.max(interval, 2) or 0, count
end

---@param keyword "identityagent"|"forwardagent"
---@return string? path Of the agent's socket.
function Route:agent_socket(keyword)
  local value = self.options[keyword]
  if keyword == "forwardagent" and type(value) ~= "string" then
    return value and self:agent_socket("identityagent") or nil
  elseif value == "none" or self.settings["load-config"] == false then
    return nil
  end
  local variable = (value or "SSH_AUTH_SOCK"):match("^SSH_AUTH_SOCK$")
    or value:match("^%$([%w_]+)$")
  local path = variable and (os.getenv(variable) or "") or self:path(value)
  return path ~= "" and path or nil
end

---@return string? reason What in ssh_config only OpenSSH can do.
function Route:needs_openssh()
  for _, name in ipairs(keywords.NATIVE) do
    if self.options[name:lower()] then
      return "ssh_config sets " .. name
    end
  end
  return self.options.unknown_criterion
    and "ssh_config has Match " .. self.options.unknown_criterion
end

---@return string address As "host:port".
function Route:address()
  local host = self.options.hostname
  return (host:find(":") and "[%s]:%d" or "%s:%d"):format(host, self.options.port)
end

---The route to the last jump host. It gets our key and our checking, but never our password.
---@async
---@return moonherd.SshRoute
function Route:jump()
  local chain = self.options.proxyjump
  if self.hops >= HOPS_MAX then
    failure.raise(
      "CONNECT_ERROR",
      "ProxyJump %s leads back to itself; give it ProxyJump none",
      chain
    )
  end
  local earlier, last = chain:match("^(.*),([^,]*)$")
  last = (last or chain):gsub("%%[hnpr%%]", function(token)
    return self:path(token)
  end)
  last = last:match("^%s*(.-)/?%s*$"):gsub("^ssh://", "")
  local user, place = last:match("^(.+)@(.*)$")
  local host, port = (place or last):match("^%[(.+)%]:?(%d*)$")
  if not host then
    host, port = (place or last):match("^([^:%s]+):?(%d*)$")
  end
  local number = port and keywords.parsers.port({ port }, port)
  if not host or (port ~= "" and not number) then
    failure.raise("CONNECT_ERROR", "the jump host '%s' is not [user@]host[:port]", last)
  end
  local inherited = {}
  for _, name in ipairs({ "private-key", "host-key-check", "connect-timeout", "load-config" }) do
    inherited[name] = self.settings[name]
  end
  local own = { host = host, port = number, user = user, proxyjump = earlier }
  return M.new(self.runtime, tables.merge(inherited, own), self.hops + 1)
end

return M

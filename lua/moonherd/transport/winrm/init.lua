---Windows Remote Management. A connection is one remote shell, which runs PowerShell for each job.
local Channel = require("moonherd.transport.winrm.channel")
local closer = require("moonherd.base.closer")
local fiber = require("moonherd.fiber")
local lua_stream = require("moonherd.transport.lua_stream")
local run_command = require("moonherd.transport.winrm.command")
local soap = require("moonherd.transport.winrm.soap")
local transports = require("moonherd.transport")
local wire = require("moonherd.transport.shell.powershell.wire")

---@class moonherd.WinrmConnection: moonherd.Connection
---@field target moonherd.Target
---@field url string
---@field shell_id string?
---@field opening moonherd.Limit
---@field idle moonherd.WinrmChannel[]
---@field streams table<moonherd.Stream, true>
---@field register table<moonherd.WinrmConnection, true> Those whose shell is still to be deleted.
---@field closing moonherd.Future?
---@field lost boolean?
local Connection = {}
Connection.__index = Connection

local NO_SUCH_SHELL = 2150858843
local FAREWELL_SECONDS = 5
local POWERSHELL = "-NoProfile -NonInteractive -NoLogo -ExecutionPolicy Bypass -Command "

---@async
---@param request moonherd.WsmanRequest
---@return moonherd.XmlElement[]? elements
---@return moonherd.WsmanFault? fault
function Connection:request(request)
  local channel = table.remove(self.idle) or Channel.new(self.target, self.url)
  local _ <close> = closer(function(err)
    self.lost = self.lost or err and not fiber.cancelled()
    if err or not self.register[self] then
      channel:close()
    else
      table.insert(self.idle, channel)
    end
  end)
  local shell_id = request ~= soap.CREATE and self.shell_id or nil
  return channel:exchange(soap.envelope(self.url, request, shell_id))
end

---@param name string
---@param elements moonherd.XmlElement[]?
---@param fault moonherd.WsmanFault?
---@return string text Of the element that the reply must have.
function Connection:expect(name, elements, fault)
  local found = elements and soap.find(elements, name)
  if not found then
    error(
      transports.connect_error(self.target, fault and fault.message or "its reply lacks a " .. name)
    )
  end
  return found.text
end

---@async
---@param stale string? The shell that this is to replace, unless another fiber has.
function Connection:open_shell(stale)
  local _ <close> = self.opening:acquire()
  if self.shell_id == stale then
    self.shell_id = self:expect("Selector", self:request(soap.CREATE))
  end
end

---@async
---@param command string PowerShell.
---@return moonherd.Stream
function Connection:exec(command)
  local shell_id = self.shell_id
  local request = soap.command("powershell.exe", POWERSHELL .. wire.command_line({ command }))
  local elements, fault = self:request(request)
  if fault and fault.code == NO_SUCH_SHELL then -- It was idle for too long, or the host restarted.
    self:open_shell(shell_id)
    elements, fault = self:request(request)
  end
  local id = self:expect("CommandId", elements, fault)
  ---@async
  local stream = lua_stream(function(io)
    -- Also after its end, since the server counts a command until then.
    ---@async
    local _ <close> = fiber.defer(function()
      if not (self.closing or self.lost) then
        pcall(fiber.within, FAREWELL_SECONDS, self.request, self, soap.terminate(id))
      end
    end)
    return run_command(self, id, io)
  end)
  self.streams[stream] = true
  return stream
end

function Connection:alive()
  return not (self.lost or self.closing)
end

---@async
function Connection:delete_shell()
  if self.shell_id then
    pcall(fiber.within, FAREWELL_SECONDS, self.request, self, soap.DELETE)
  end
  self.register[self] = nil
  while self.idle[1] do
    table.remove(self.idle):close()
  end
end

function Connection:close()
  for stream in pairs(self.streams) do
    stream:close()
  end
  local opts = { name = "WinRM's farewell", daemon = true }
  self.closing = self.closing or fiber.start(opts, self.delete_shell, self)
end

---A user may have only a few shells on a host, so an instance waits until its own are deleted.
---@param runtime moonherd.Runtime
---@return table<moonherd.WinrmConnection, true>
local function new_register(runtime)
  local register = {}
  ---@async
  runtime:on_close(function()
    for connection in pairs(register) do
      connection:close()
    end
    ---@async
    fiber.within(FAREWELL_SECONDS, function()
      while next(register) do
        next(register).closing:wait()
      end
    end)
  end)
  return register
end

---@param target moonherd.Target
---@return string
local function endpoint(target)
  local settings, host = target.transport_config, target.host or target.name
  local why = not host:find("^[%w_.:-]+$") and ("'%s' is not a host's name"):format(host)
    or settings["basic-auth-only"] and not settings.ssl and "basic-auth-only would send the " .. "password and all else unencrypted. Set ssl to true, or leave basic-auth-only out"
    or (settings["basic-auth-only"] or not settings.realm)
      and not (settings.user and settings.password)
      and "WinRM needs a user and a password, or a realm for Kerberos"
  if why then
    error(transports.connect_error(target, why))
  end
  return ("%s://%s:%d/wsman"):format(
    settings.ssl and "https" or "http",
    host:find(":") and "[" .. host .. "]" or host,
    settings.port or settings.ssl and 5986 or 5985
  )
end

---@type moonherd.Transport
return {
  descriptors = { connection = 2, job = 4 },

  ---@async
  connect = function(target, runtime)
    local self = setmetatable({
      target = target,
      user = target.user,
      url = endpoint(target),
      opening = fiber.limit(1),
      idle = {},
      streams = setmetatable({}, { __mode = "k" }),
      register = runtime:part(new_register),
    }, Connection)
    self.register[self] = true
    local _ <close> = closer(function(err)
      if err then
        self:close()
      end
    end)
    self:open_shell(nil)
    return self
  end,

  shell = function()
    return "powershell"
  end,
}

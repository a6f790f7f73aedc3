---Windows Remote Management. A connection keeps a remote shell, which runs PowerShell for each job.
local Channel = require("moonherd.transport.winrm.channel")
local Shell = require("moonherd.transport.winrm.shell")
local closer = require("moonherd.base.closer")
local fiber = require("moonherd.fiber")
local lua_stream = require("moonherd.transport.lua_stream")
local run_command = require("moonherd.transport.winrm.command")
local soap = require("moonherd.transport.winrm.soap")
local transports = require("moonherd.transport")
local wire = require("moonherd.transport.shell.powershell.wire")

local M = {}

---@class moonherd.WinrmConnection: moonherd.Connection
---@field target moonherd.Target
---@field url string
---@field shell moonherd.WinrmShell The newest.
---@field shells table<moonherd.WinrmShell, true> Those not yet deleted.
---@field opening moonherd.Limit
---@field idle moonherd.WinrmChannel[]
---@field streams table<moonherd.Stream, true>
---@field unclosed table<moonherd.WinrmConnection, true> Those whose shell is still to be deleted.
---@field closing moonherd.Future?
---@field lost boolean?
local Connection = {}
Connection.__index = Connection

---The shell is gone, after idling or a restart; the user's quota of operations is used up.
local NEEDS_NEW_SHELL = { [0x8033805B] = true, [0x803381A6] = true }
local POWERSHELL = "-NoProfile -NonInteractive -NoLogo -ExecutionPolicy Bypass -Command "

---@async
---@param request moonherd.WsmanRequest
---@param shell_id string?
---@return moonherd.XmlElement[]? elements
---@return moonherd.WsmanFault? fault
function Connection:request(request, shell_id)
  local channel = table.remove(self.idle) or Channel.new(self.target, self.url)
  local _ <close> = closer(function(err)
    self.lost = self.lost or err and not fiber.cancelled()
    if err or not self.unclosed[self] then
      channel:close()
    else
      table.insert(self.idle, channel)
    end
  end)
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
---@return moonherd.WinrmShell shell Entered.
function Connection:enter_shell()
  local _ <close> = self.opening:acquire()
  if self.shell.retired then
    self.shell = Shell.create(self)
  end
  self.shell:enter()
  return self.shell
end

---@async
---@param command string PowerShell.
---@return moonherd.Stream
function Connection:exec(command)
  local request = soap.command("powershell.exe", POWERSHELL .. wire.command_line({ command }))
  local shell = self:enter_shell()
  local elements, fault = shell:request(request)
  if fault and NEEDS_NEW_SHELL[fault.code] then
    shell.retired = true
    shell:leave()
    shell = self:enter_shell()
    elements, fault = shell:request(request)
  end
  if fault then
    shell:leave()
  end
  local id = self:expect("CommandId", elements, fault)
  ---@async
  local stream = lua_stream(function(io)
    ---@async
    local _ <close> = fiber.defer(function()
      shell:leave(id)
    end)
    return run_command(shell, id, io)
  end)
  self.streams[stream] = true
  return stream
end

function Connection:alive()
  return not (self.lost or self.closing)
end

---@async
function Connection:delete_shells()
  while next(self.shells) do
    next(self.shells):delete()
  end
  self.unclosed[self] = nil
  while self.idle[1] do
    table.remove(self.idle):close()
  end
end

function Connection:close()
  for stream in pairs(self.streams) do
    stream:close()
  end
  local opts = { name = "deleting WinRM's shells", daemon = true }
  self.closing = self.closing or fiber.start(opts, self.delete_shells, self)
end

---A user may have only a few shells on a host, so an instance waits until its own are deleted.
---@param runtime moonherd.Runtime
---@return table<moonherd.WinrmConnection, true>
local function new_unclosed(runtime)
  local unclosed = {}
  ---@async
  runtime:on_close(function()
    for connection in pairs(unclosed) do
      connection:close()
    end
    ---@async
    fiber.within(Shell.CLEANUP_SECONDS, function()
      while next(unclosed) do
        next(unclosed).closing:wait()
      end
    end)
  end)
  return unclosed
end

---@param target moonherd.Target
---@return string
local function endpoint(target)
  local settings = target.transport_config
  local host = target.host or target.name
  local is_basic = settings["basic-auth-only"]
  local why
  if not host:find("^[%w_.:-]+$") then
    why = ("'%s' is not a host's name"):format(host)
  elseif is_basic and not settings.ssl then
    why = "basic-auth-only would send the password and all else unencrypted. "
      .. "Set ssl to true, or leave basic-auth-only out"
  elseif (is_basic or not settings.realm) and not (settings.user and settings.password) then
    why = "WinRM needs a user and a password, or a realm for Kerberos"
  end
  if why then
    error(transports.connect_error(target, why))
  end
  return ("%s://%s:%d/wsman"):format(
    settings.ssl and "https" or "http",
    host:find(":") and "[" .. host .. "]" or host,
    settings.port or settings.ssl and 5986 or 5985
  )
end

---@param runtime moonherd.Runtime
---@return true
local function warn_of_smb(runtime)
  runtime.events:log("warn", "file-protocol smb is not supported, so files travel over WinRM")
  return true
end

---@async
---@param target moonherd.Target
---@param runtime moonherd.Runtime
---@return moonherd.Connection
function M.connect(target, runtime)
  if target.transport_config["file-protocol"] == "smb" then
    runtime:part(warn_of_smb) -- Once, however many targets say so.
  end
  local self = setmetatable({
    target = target,
    user = target.user,
    url = endpoint(target),
    opening = fiber.limit(1),
    idle = {},
    shells = {},
    streams = setmetatable({}, { __mode = "k" }),
    unclosed = runtime:part(new_unclosed),
  }, Connection)
  self.unclosed[self] = true
  local _ <close> = closer(function(err)
    if err then
      self:close()
    end
  end)
  self.shell = Shell.create(self)
  return self
end

return M

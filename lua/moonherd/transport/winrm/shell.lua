---One remote shell, and the commands in it.
local fiber = require("moonherd.fiber")
local soap = require("moonherd.transport.winrm.soap")

---@class moonherd.WinrmShell
---@field connection moonherd.WinrmConnection
---@field id string
---@field started integer
---@field running integer
---@field retired boolean? It takes no more commands, and is deleted after its last.
local Shell = { CLEANUP_SECONDS = 5 }
Shell.__index = Shell

---Windows counts each command against the user's quota, of 1,500 by default, until its shell goes.
local COMMANDS_MAX = 100

---@async
---@param connection moonherd.WinrmConnection
---@return moonherd.WinrmShell
function Shell.create(connection)
  local id = connection:expect("Selector", connection:request(soap.CREATE))
  local self = setmetatable({ connection = connection, id = id, started = 0, running = 0 }, Shell)
  connection.shells[self] = true
  return self
end

---@async
---@param request moonherd.WsmanRequest
---@return moonherd.XmlElement[]? elements
---@return moonherd.WsmanFault? fault
function Shell:request(request)
  return self.connection:request(request, self.id)
end

---Sends a request whose failure leaves nothing to be done.
---@async
---@param request moonherd.WsmanRequest
function Shell:try_cleanup(request)
  pcall(fiber.within, Shell.CLEANUP_SECONDS, self.request, self, request)
end

---@async
function Shell:delete()
  self:try_cleanup(soap.DELETE)
  self.connection.shells[self] = nil
end

---Counts a command in, before it is asked for.
function Shell:enter()
  self.started = self.started + 1
  self.running = self.running + 1
  self.retired = self.retired or self.started >= COMMANDS_MAX
end

---@async
---@param command_id string? The command that has ended, if it began.
function Shell:leave(command_id)
  local usable = self.connection:alive()
  if usable and command_id then
    self:try_cleanup(soap.terminate(command_id))
  end
  self.running = self.running - 1
  if usable and self.retired and self.running == 0 then
    self:delete()
  end
end

return Shell

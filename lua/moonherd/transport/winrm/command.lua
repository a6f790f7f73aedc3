---Carries one command's input and output. Each way has requests of its own, side by side.
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local hash = require("moonherd.core.hash")
local soap = require("moonherd.transport.winrm.soap")

local TIMED_OUT = 2150858793
local BUSY = 170
local PIPE_CLOSED = { [109] = true, [232] = true }
---As base64, and with its envelope, this stays under the limit.
local PIECE = 108 << 10
local BUSY_SECONDS = 1
---A command that is ending refuses input. We wait this long for its exit code before failing.
local GRACE_SECONDS = 5

---@param fault moonherd.WsmanFault
---@return any nothing It raises.
local function fail(fault)
  error(errors.new("moonherd/winrm-fault", "WinRM reported: " .. fault.message))
end

---@async
---@param shell moonherd.WinrmShell
---@param id string
---@param io moonherd.StreamEnd
local function send_input(shell, id, io)
  repeat
    local piece = io:read(PIECE)
    local request = soap.send(id, hash.base64_encode(piece or ""), not piece)
    local _, fault = shell:request(request)
    while fault and fault.code == BUSY do
      fiber.sleep(BUSY_SECONDS)
      _, fault = shell:request(request)
    end
    if fault and PIPE_CLOSED[fault.code] then
      return
    elseif fault and fault.code ~= TIMED_OUT then -- Input that timed out is still delivered.
      fiber.sleep(GRACE_SECONDS)
      fail(fault)
    end
  until not piece
end

---@async
---@param elements moonherd.XmlElement[]
---@param io moonherd.StreamEnd
---@return integer? exit_code Once the command is done.
local function deliver(elements, io)
  for _, element in ipairs(elements) do
    if element.name == "Stream" and element.text ~= "" then
      local bytes = hash.base64_decode(element.text)
        or fail({ message = "output that is not base64" })
      io:write(bytes, element.attributes.Name == "stderr" and "stderr" or "stdout")
    end
  end
  local state = soap.find(elements, "CommandState")
  local code = soap.find(elements, "ExitCode")
  if state and state.attributes.State == soap.DONE then
    return (code and math.tointeger(code.text) or fail({ message = "no exit code" })) & 0xFFFFFFFF
  end
end

---@async
---@param shell moonherd.WinrmShell
---@param id string
---@param io moonherd.StreamEnd
---@return integer exit_code
return function(shell, id, io)
  local exit_code
  ---@async
  local function receive_output()
    while not exit_code do
      local elements, fault = shell:request(soap.receive(id))
      if fault and fault.code ~= TIMED_OUT then
        fail(fault)
      end
      exit_code = elements and deliver(elements, io)
    end
  end
  local receiver = fiber.start({ name = "WinRM's output" }, receive_output)
  ---@async
  local sender = fiber.start({ name = "WinRM's input" }, function()
    local ok, err = fiber.try(send_input, shell, id, io)
    if not ok then
      fiber.stop_all({ receiver }, err)
    end
  end)
  ---@async
  local _ <close> = fiber.defer(function()
    fiber.stop_all({ sender, receiver })
  end)
  receiver:wait()
  return exit_code
end

---A Stream whose program is a Lua function, for transports that have no process or socket to offer.
local bridges = require("moonherd.core.bridge")
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")

---What that function reads and writes. Two fibers may share it.
---@class moonherd.StreamEnd
---@field private bridge moonherd.Bridge
---@field package changed moonherd.Condition
local End = {}
End.__index = End

local PIECE = 64 << 10

---Waits for input.
---@async
---@param most integer? By default 64 KiB.
---@return string? bytes nil at the end.
function End:read(most)
  while true do
    local bytes, last = self.bridge:read(most or PIECE)
    if bytes ~= "" then
      return bytes
    elseif last then
      return nil
    end
    self.changed:wait()
  end
end

---Writes output, and waits while its reader is behind.
---@async
---@param bytes string
---@param channel moonherd.Channel? By default "stdout".
function End:write(bytes, channel)
  self.bridge:write(bytes, channel)
  while self.bridge:is_full() do
    self.changed:wait()
  end
end

---Runs `program` in a fiber of its own, which is cancelled if the stream is closed. It returns the
---exit code; if it raises, the outcome is unknown.
---@param program async fun(io: moonherd.StreamEnd): integer
---@return moonherd.Stream
return function(program)
  local stream, bridge = bridges.new()
  local io = setmetatable({ bridge = bridge, changed = fiber.condition() }, End)
  ---@async
  local future = fiber.start({ name = "a transport's stream", daemon = true }, function()
    local ok, outcome = xpcall(program, errors.capture, io)
    local exit_code = ok and math.type(outcome) == "integer" and outcome or nil
    local why = ok and "the transport gave no exit code" or tostring(outcome)
    bridge:watch(nil)
    bridge:finish(exit_code, not exit_code and why or nil)
  end)
  bridge:watch(function()
    io.changed:notify_all()
    if not bridge:is_open() then
      bridge:watch(nil)
      future:cancel()
    end
  end)
  return stream
end

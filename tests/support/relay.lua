---A TCP relay (relay.c) that adds latency, counts round trips and breaks connections.
---A direction is "up", to the server, or "down".
local files = require("tests.support.files")
local process = require("tests.support.process")

local M = {}

local Relay = {}
Relay.__index = Relay

local function ask(relay, ...)
  assert(relay.orders:write(table.concat({ ... }, " "), "\n"):flush())
  return assert(relay.answers:read("l"), "the relay ended")
end

function Relay:set_latency(milliseconds)
  ask(self, "latency", "both", milliseconds)
end

---Gives `{ round_trips, up, down, connections, open }`: the longest chain of questions and answers
---on one connection, the bytes each way and the connections made, all since `reset`, and the
---connections open now.
function Relay:counts()
  local counts = {}
  for name, count in ask(self, "count", "both", 0):gmatch("(%S+)=(%d+)") do
    counts[name] = tonumber(count)
  end
  return counts
end

function Relay:reset()
  ask(self, "reset", "both", 0)
end

---The round trips that `work` takes. It needs latency, or the two directions overlap by chance.
function Relay:round_trips(work)
  self:reset()
  work()
  return self:counts().round_trips
end

-- Each fault strikes every connection, open or yet to come, after `bytes` more in one direction.

---Closes the connection. With no arguments, closes those open now and lets new ones be.
function Relay:cut(direction, bytes)
  ask(self, direction and "cut" or "drop", direction or "both", bytes or 0)
end

---Passes nothing more, and keeps the connection open.
function Relay:stall(direction, bytes)
  ask(self, "stall", direction or "both", bytes or 0)
end

---Passes one byte at a time.
function Relay:trickle(direction, bytes)
  ask(self, "trickle", direction or "both", bytes or 0)
end

---Changes one bit, and passes the rest.
function Relay:flip(direction, bytes)
  ask(self, "flip", direction, bytes)
end

---Ends every fault.
function Relay:heal()
  ask(self, "heal", "both", 0)
end

---Starts a relay to `server_port`, at whichever loopback address it is called on.
function M.start(server_port, latency)
  local relay = setmetatable({ port = process.free_port() }, Relay)
  local directory = files.scratch()
  process.check({ "mkfifo", "orders", "answers" }, { cwd = directory })
  local argv = process.quote({ files.build .. "/tests/relay", relay.port, server_port })
  relay.process = process.start("exec " .. argv .. " <orders >answers", { cwd = directory })
  relay.orders = assert(io.open(directory .. "/orders", "w"))
  relay.answers = assert(io.open(directory .. "/answers"))
  relay:set_latency(latency or 0)
  return relay
end

return M

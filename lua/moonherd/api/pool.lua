---The host pool.
local Runtime = require("moonherd.runtime")

---@class moonherd.Herd
local herd = {}

---Gives the pool of hosts that is kept in this instance's store.
---@return moonherd.Pool
function herd.pool()
  return require("moonherd.pool").new(Runtime.current(), require("moonherd"))
end

return herd

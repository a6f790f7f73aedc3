---The host pool.
local Runtime = require("moonherd.runtime")

---@class moonherd.Herd
local herd = {}

---Gives the pool of hosts that is kept in this instance's store.
---@return moonherd.Pool
function herd.pool()
  local gather_facts = require("moonherd.api.resources").facts
  return require("moonherd.pool").new(Runtime.current(), gather_facts)
end

return herd

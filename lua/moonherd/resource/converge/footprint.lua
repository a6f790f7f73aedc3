---What changes that have not been made yet will touch.
local parent = require("moonherd.resource.remote.survey").parent

---@class moonherd.Footprint
---@field empty boolean
---@field private everything boolean? A change among them did not say what it touches.
---@field private trees table<string, true> Touched, with all below.
---@field private above table<string, true> The directories above those.
local Footprint = {}
Footprint.__index = Footprint

---@return moonherd.Footprint
function Footprint.new()
  return setmetatable({ empty = true, trees = {}, above = {} }, Footprint)
end

---@param paths string[]? nil is anything.
function Footprint:add(paths)
  self.empty = false
  self.everything = self.everything or not paths
  for _, path in ipairs(paths or {}) do
    self.trees[path == "/" and "" or path] = true
    local directory = parent(path)
    while directory and not self.above[directory] do
      self.above[directory] = true
      directory = parent(directory)
    end
  end
end

---@param paths string[]? nil is anything.
---@return boolean
function Footprint:overlaps(paths)
  if self.empty or self.everything or not paths then
    return not self.empty
  end
  for _, path in ipairs(paths) do
    if self.above[path == "/" and "" or path] then
      return true
    end
    local directory = path
    while directory do
      if self.trees[directory] then
        return true
      end
      directory = parent(directory)
    end
  end
  return false
end

return Footprint

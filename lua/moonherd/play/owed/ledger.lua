---The controller's records of owed handlers, for the steps whose own probe cannot be counted on to
---find one on the target: a command and a function have no probe, and a condition may skip it.
---Each record is an empty file in the project.
local files = require("moonherd.base.files")
local tables = require("moonherd.base.tables")

---@class moonherd.Ledger
---@field private runtime moonherd.Runtime
---@field private directory string
---@field private earlier table<string, true> The records that earlier runs left, until they are claimed.
---@field private warned boolean?
local Ledger = {}
Ledger.__index = Ledger

local DIRECTORY = ".moonherd/owed"
local OWNER_ONLY = tonumber("700", 8)

---Work goes on, since a project that cannot be written can still be run.
---@private
---@param why any
function Ledger:warn(why)
  if not self.warned then
    self.warned = true
    local msg = "Notified handlers cannot be recorded, so a failure of this play may lose one: %s"
    self.runtime.events:log("warn", msg:format(type(why) == "table" and why.msg or why))
  end
end

---@param runtime moonherd.Runtime
---@return moonherd.Ledger
function Ledger.new(runtime)
  local directory = files.join(runtime.project.directory, DIRECTORY)
  return setmetatable({ runtime = runtime, directory = directory, earlier = {} }, Ledger)
end

---Finds what earlier runs have left.
function Ledger:read()
  local ok, names = pcall(files.list, self.directory)
  if ok then
    self.earlier = tables.set(names)
  else
    self:warn(names)
  end
end

---@return boolean
function Ledger:has_earlier()
  return next(self.earlier) ~= nil
end

---@param name string
---@return boolean owed An earlier run left that record. It says so only once.
function Ledger:claim(name)
  local owed = self.earlier[name] == true
  self.earlier[name] = nil
  return owed
end

---@param name string
function Ledger:write(name)
  if self.runtime:is_noop() then
    return
  end
  local ok, why = pcall(function()
    files.make_directories(self.directory, OWNER_ONLY)
    assert(io.open(files.join(self.directory, name), "w")):close()
  end)
  if not ok then
    self:warn(why)
  end
end

---@param name string
function Ledger:remove(name)
  local path = files.join(self.directory, name)
  if self.runtime:is_noop() then
    return
  end
  local removed, why = os.remove(path)
  if not removed and files.kind(path) then
    local msg = "The record of a handler stays, so the next run will run it again: %s"
    self.runtime.events:log("warn", msg:format(why))
  end
end

return Ledger

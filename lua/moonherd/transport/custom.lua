---Makes transports of what users define.
local errors = require("moonherd.base.errors")
local files = require("moonherd.base.files")
local options = require("moonherd.schema.options")
local transports = require("moonherd.transport")

local M = {}

---A transport of your own.
---@class moonherd.TransportSpec: moonherd.Transport

local NAME = options.kind("lower-case letters and digits", function(value)
  return type(value) == "string" and value:find("^%l[%l%d]*$") and value ~= "transport"
end)

local SPEC = {
  client = options.func,
  connect = options.func,
  shell = options.func,
  batch = options.func,
  batch_key = options.func,
  available = options.func,
  own_tasks = options.boolean,
}

---@param runtime moonherd.Runtime
---@param caller string For errors.
---@param name string
---@param spec moonherd.TransportSpec
function M.register(runtime, caller, name, spec)
  options.expect(caller, "the name", name, NAME)
  spec = options.check(caller, spec, SPEC)
  if (spec.client and 1 or 0) + (spec.connect and 1 or 0) + (spec.batch and 1 or 0) ~= 1 then
    errors.misuse("%s: a transport has exactly one of client, connect and batch", caller)
  end
  transports.register(runtime, name, spec)
end

---Registers what the project's `transports/NAME.lua` returns.
---@param runtime moonherd.Runtime
---@param name any
---@return boolean found
function M.load(runtime, name)
  local file = NAME.accepts(name)
    and files.join(runtime.project.directory, "transports", name .. ".lua")
  if not (file and files.kind(file)) then
    return false
  end
  local chunk, why = loadfile(file, "t", setmetatable({}, { __index = _G }))
  M.register(runtime, file, name, (chunk or error(errors.from(why)))())
  return true
end

return M

---Transports of your own.
local Runtime = require("moonherd.runtime")
local options = require("moonherd.schema.options")

---@class moonherd.Herd
local herd = {}

local WORDS = options.list_of(options.string)

---Adds a transport to this instance, or replaces one. Call it before the inventory is first used.
---@param name string
---@param spec moonherd.TransportSpec
function herd.register_transport(name, spec)
  require("moonherd.transport.custom").register(Runtime.current(), "register_transport", name, spec)
end

---Makes the stream that a connection's `exec` returns: of a program on the controller, or of a
---function that reads input, writes output and returns the exit code.
---@param source string[]|async fun(io: moonherd.StreamEnd): integer
---@return moonherd.Stream
function herd.open_stream(source)
  options.expect("open_stream", "the source", source, options.either(WORDS, options.func))
  if type(source) == "function" then
    return (require("moonherd.transport.lua_stream")(source))
  end
  return require("moonherd.core.process").spawn(source)
end

return herd

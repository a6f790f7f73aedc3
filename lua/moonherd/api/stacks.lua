---Resources that are tracked in state.
local Runtime = require("moonherd.runtime")
local json = require("moonherd.core.json")
local options = require("moonherd.schema.options")

---@class moonherd.Herd
local herd = {}

---Defines a stack: resources that are previewed, updated, and removed once they are no longer
---declared. Making one does nothing.
---@param spec moonherd.StackSpec
---@return moonherd.Stack
function herd.stack(spec)
  return require("moonherd.stack").new(Runtime.current(), spec, require("moonherd"))
end

---Reads a file that returns a stack. It has the same state as under `moonherd stack`.
---@async
---@param path string
---@return moonherd.Stack
function herd.load_stack(path)
  options.expect("load_stack", "the path", path, options.string)
  return require("moonherd.stack").load(Runtime.current(), path)
end

---Lists the instances of all stacks in the store.
---@async
---@return moonherd.StackInstance[]
function herd.list_stacks()
  return json.array(require("moonherd.stack.state").instances(Runtime.current()))
end

return herd

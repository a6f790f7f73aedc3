---Keeps an entry from being changed or deleted by another type of the same name.
local entries = require("moonherd.stack.state.entry")
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local files = require("moonherd.base.files")
local registry = require("moonherd.resource.declare.registry")
local uv = require("luv")

local M = {}

---@return string directory The stack's, with a slash at its end.
local function root()
  local directory = fiber.context().directory
  return (uv.fs_realpath(directory) or directory) .. "/"
end

---@param definition moonherd.ResourceType
---@return string? file From the stack's directory if it is in there. nil for a standard type.
function M.origin(definition)
  if registry.is_standard(definition) then
    return nil
  end
  local file = definition.defined_in
  local directory = root()
  return file:sub(1, #directory) == directory and file:sub(#directory + 1) or file
end

---@async
---@param origin string
---@param name string
---@return boolean defines False if the definition has moved to another file.
local function still_defines(origin, name)
  local ok, source = fiber.try(files.read_text, files.absolute(origin, root()))
  local pattern = "name%s*=%s*[\"']" .. name:gsub("%p", "%%%0") .. "[\"']"
  return ok and source:find(pattern) ~= nil
end

---@async
---@param list moonherd.StackEntry[]
function M.check(list)
  local checked = {}
  for _, entry in ipairs(list) do
    local made_by = entry.defined_in
    local key = made_by and entries.key(made_by, entry.type)
    local definition = key and not checked[key] and entries.type_of(entry)
    if made_by and key and definition then
      checked[key] = true
      if M.origin(definition) ~= made_by and still_defines(made_by, entry.type) then
        local msg = "'%s' was made by the type '%s' of %s, but %s now defines that name. Rename "
          .. "one of the types, and require both files"
        msg = msg:format(entry.name, entry.type, made_by, definition.defined_in)
        errors.raise("moonherd/invalid-stack", msg)
      end
    end
  end
end

return M

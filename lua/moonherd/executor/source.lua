---Where a script or an upload comes from.
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local files = require("moonherd.base.files")
local uv = require("luv")

local M = {}

---A relative path is beside the plan (outside one, in the working directory), else in a module.
---@param runtime moonherd.Runtime
---@param path string
---@return string found An absolute path that exists.
function M.find(runtime, path)
  local beside = files.absolute(files.expand(path), fiber.context().directory)
  if uv.fs_lstat(beside) then
    return beside
  end
  local relative = not path:find("^[/~]")
  local in_module = relative and runtime.modules:find_file(path)
  if not in_module then
    local msg = ("The file '%s' does not exist"):format(path)
    local tried = relative and (": it is not %s, nor in a module"):format(beside) or ""
    return errors.raise("bolt/file-error", msg .. tried, { path = path })
  end
  return in_module
end

---@type table<string, moonherd.StagedFile>
local staged = setmetatable({}, { __mode = "v" })

---A play makes an action for each host. They get one copy of a file for as long as it is the same.
---@param path string
---@param name string What it is called on the target.
---@return moonherd.StagedFile
function M.stage(path, name)
  local key = path .. "\0" .. name
  local content = files.read(path)
  local file = staged[key]
  if not file or file.content ~= content then
    file = { path = name, content = content }
    staged[key] = file
  end
  return file
end

return M

---Reads users' Lua files. Each has globals of its own, and a `require` that knows the project.
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local files = require("moonherd.base.files")
local tables = require("moonherd.base.tables")

local M = {}

---@return table<string, any> by_file
local function loaded_libraries()
  return {}
end

---@param runtime moonherd.Runtime
---@return string[] files Those of users that `require` has loaded.
function M.required_files(runtime)
  return tables.sorted_keys(runtime:part(loaded_libraries))
end

---@param runtime moonherd.Runtime
---@param directory string The requiring file's.
---@param name string
---@return string? file
local function find_library(runtime, directory, name)
  local project = runtime.project.directory
  local module, rest = name:match("^([^.]+)%.(.+)$")
  local places = { { directory, name }, { project .. "/lib", name }, { project, name } }
  local module_directory = module and runtime.modules:find(module)
  if module_directory then
    table.insert(places, { module_directory .. "/lib", rest })
  end
  for _, place in ipairs(places) do
    local stem = place[1] .. "/" .. place[2]:gsub("%.", "/")
    for _, file in ipairs({ stem .. ".lua", stem .. "/init.lua" }) do
      if require("luv").fs_access(file, "r") then
        return file
      end
    end
  end
end

---@param runtime moonherd.Runtime
---@param directory string
---@return table
function M.environment(runtime, directory)
  local env = setmetatable({ coroutine = require("moonherd.fiber.coroutine") }, { __index = _G })
  ---@async
  function env.require(name)
    local ours = package.loaded[name] or name:find("^moonherd%f[.\0]")
    local file = not ours and find_library(runtime, directory, name)
    if not file then
      return (require(name))
    end
    local libraries = runtime:part(loaded_libraries)
    if libraries[file] == nil then
      libraries[file] = M.compile(runtime, file)(name, file) or true
    end
    return libraries[file]
  end
  return env
end

---@param runtime moonherd.Runtime
---@param file string
---@return function chunk
---@return string source
function M.compile(runtime, file)
  local source = files.read_text(file)
  local code = source:gsub("^#", "--") -- As Lua's own loader does, for a "#!" line.
  local chunk, why = load(code, "@" .. file, "t", M.environment(runtime, files.dirname(file)))
  if not chunk then
    local err = errors.from(why)
    error(errors.new("bolt/invalid-plan", err.msg, { file = file, line = err.details.line }))
  end
  return chunk, source
end

---Every way in which a file can come to run a play. One that has none of these words cannot.
local WAYS_TO_A_PLAY = { "play%f[%W]", "run_plan", "require", "dofile", "loadfile", "load%f[%W]" }

---@param source string
---@return boolean
function M.has_no_play(source)
  local code = source:gsub("require[%s(]*[\"']moonherd[\"'.]", "") -- Ours runs none by itself.
  return not tables.find(WAYS_TO_A_PLAY, function(word)
    return code:find("%f[%w]" .. word)
  end)
end

---Runs a file that only defines something, and gives what it returns.
---@async
---@param chunk function
---@param file string
---@return any
function M.define(chunk, file)
  local context = { loading = true, directory = files.dirname(file) }
  local ok, value = fiber.try(fiber.with, context, chunk)
  if not ok then
    value.details.file = value.details.file or file
    error(value)
  end
  return value
end

return M

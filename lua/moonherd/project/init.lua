---Finds the project and reads its settings. Nothing is created.
local Sources = require("moonherd.project.sources")
local data = require("moonherd.project.data")
local errors = require("moonherd.base.errors")
local files = require("moonherd.base.files")
local uv = require("luv")

local M = {}

---@class moonherd.Project
---@field directory string Absolute. It may not exist, if no project was found.
---@field file string? Its `bolt-project.yaml`, if it has one.
---@field is_fallback boolean Whether it is the one in the home directory, which serves when none is found.
---@field name string?
---@field settings table<string, any> Of the defaults files and the project's, under Bolt's keys.
---@field inventory_configs table[] The defaults files, strongest first, that have `inventory-config`.
---@field sources moonherd.Sources

local PROJECT_FILE = "bolt-project.yaml"
local USER_PROJECT = "~/.puppetlabs/bolt"
local DEFAULTS_FILES =
  { "/etc/puppetlabs/bolt/bolt-defaults.yaml", "~/.puppetlabs/etc/bolt/bolt-defaults.yaml" }
local WORLD_WRITABLE = 2

---@param directory string
---@return string? boltdir
local function embedded_in(directory)
  local boltdir = files.join(directory, "Boltdir")
  return files.kind(boltdir) == "directory" and boltdir or nil
end

---@param path string
---@return string directory
local function existing_directory(path)
  local directory = files.absolute(path)
  if files.kind(directory) ~= "directory" then
    errors.raise("bolt/file-error", "Could not find a project at " .. directory)
  end
  return directory
end

---@param directory string
---@return string? project
local function search_upwards(directory)
  local boltdir = embedded_in(directory)
  if boltdir then
    return boltdir
  elseif uv.fs_stat(files.join(directory, PROJECT_FILE)) then
    return directory
  elseif directory ~= "/" then
    return search_upwards(files.dirname(directory))
  end
end

---@param directory string
---@return boolean
function M.is_world_writable(directory)
  local stat = uv.fs_stat(directory)
  return stat ~= nil and stat.mode & WORLD_WRITABLE ~= 0
end

---@param given string?
---@return string directory
local function find(given)
  local from_environment = os.getenv("BOLT_PROJECT")
  if not given and from_environment and from_environment ~= "" then
    return existing_directory(from_environment)
  end
  local directory
  if given then
    directory = existing_directory(given)
    directory = embedded_in(directory) or directory
  else
    directory = search_upwards(uv.cwd() or "/") or files.expand(USER_PROJECT)
  end
  if M.is_world_writable(directory) then
    local msg = "The project directory %s is world-writable, so anyone could have put code in it. "
      .. "Run chmod o-w on it, or trust it by setting BOLT_PROJECT to it"
    errors.raise("bolt/world-writable-error", msg:format(directory))
  end
  return directory
end

---@param project moonherd.Project
---@param path string
---@param kind "project"|"defaults"
---@return boolean found
local function add_settings(project, path, kind)
  if not uv.fs_stat(path) then
    return false
  end
  local settings = require("moonherd.project.settings")
  local document = project.sources:read_map(path)
  project.settings =
    settings.merge(project.settings, settings.check(project.sources, document, kind))
  if kind == "defaults" and not data.is_absent(document["inventory-config"]) then
    table.insert(project.inventory_configs, 1, document)
  end
  return true
end

---@param runtime moonherd.Runtime
---@return moonherd.Project
function M.new(runtime)
  local directory = find(runtime.config.project)
  local project = {
    directory = directory,
    is_fallback = directory == files.expand(USER_PROJECT),
    settings = {},
    inventory_configs = {},
    sources = Sources.new(directory, runtime.events, "bolt/validation-error"),
  }
  for _, path in ipairs(DEFAULTS_FILES) do
    add_settings(project, files.expand(path), "defaults")
  end
  local file = files.join(directory, PROJECT_FILE)
  project.file = add_settings(project, file, "project") and file or nil
  project.name = project.settings.name
  return project
end

return M

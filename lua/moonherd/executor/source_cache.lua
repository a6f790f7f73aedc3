---The controller's files that resources are made from, each read once for all targets.
local files = require("moonherd.base.files")
local hash = require("moonherd.core.hash")
local sources = require("moonherd.executor.source")
local uv = require("luv")

local M = {}

local LIMIT = 1 << 30

---@class moonherd.Source
---@field path string
---@field bytes string
---@field sha256 string
---@field version string?
---@field template function? What it compiles to.

---@return table<string, moonherd.Source>
local function new_cache()
  return {}
end

---@param path string
---@return string? version
local function version_of(path)
  local stat = uv.fs_stat(path)
  return stat and table.concat({ stat.ino, stat.size, stat.ctime.sec, stat.ctime.nsec }, " ")
end

---@param runtime moonherd.Runtime
---@return table<string, string> versions Of all that has been read, as it is on the disk now.
function M.versions(runtime)
  local versions = {}
  for path in pairs(runtime:part(new_cache)) do
    versions[path] = version_of(path)
  end
  return versions
end

---@param runtime moonherd.Runtime
---@param name string
---@return moonherd.Source
function M.read(runtime, name)
  local cache = runtime:part(new_cache)
  local path = sources.find(runtime, name)
  local version = version_of(path)
  if not cache[path] or cache[path].version ~= version then
    local bytes = files.read(path, LIMIT)
    cache[path] = { path = path, bytes = bytes, sha256 = hash.sha256(bytes), version = version }
  end
  return cache[path]
end

return M

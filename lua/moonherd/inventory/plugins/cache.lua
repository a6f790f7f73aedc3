---Keeps plugins' answers between runs. They are encrypted with a key in the user's home, so a
---project that is copied or committed gives none of them away.
local crypto = require("moonherd.core.crypto")
local environment = require("moonherd.base.environment")
local files = require("moonherd.base.files")
local hash = require("moonherd.core.hash")
local json = require("moonherd.core.json")
local sensitive = require("moonherd.secrets.sensitive")
local uv = require("luv")

local M = {}

local KEY_BYTES = 32

---@param runtime moonherd.Runtime
---@return string
local function directory_of(runtime)
  return files.join(runtime.project.directory, ".moonherd/plugin-cache")
end

---@return string
local function users_key()
  local path = environment.state_path("plugin-cache.key")
  local key = files.kind(path) and files.read(path)
  if not key or #key ~= KEY_BYTES then
    key = crypto.random_bytes(KEY_BYTES)
    files.write_private(path, key)
  end
  return key
end

---@param path string
---@param key string
---@param ttl integer
---@return any value nil if the entry is missing, old or unreadable.
local function read(path, key, ttl)
  local readable, sealed = pcall(files.read, path)
  local text = readable and crypto.decrypt(key, sealed, files.basename(path))
  local entry = text and json.decode(text)
  local age = entry and os.time() - entry.time
  if age and age >= 0 and age < ttl then
    return entry.value
  end
  return nil
end

---A cache that cannot be kept costs a warning, never the run.
---@async
---@param runtime moonherd.Runtime
---@param question any
---@param ttl integer Seconds.
---@param ask async fun(): any
---@return any value
function M.fetch(runtime, question, ttl, ask)
  local function warn(err)
    runtime.events:log("warn", "A plugin's answer was not cached: " .. tostring(err))
  end
  local has_key, key = pcall(users_key)
  if not has_key then
    warn(key)
    return ask()
  end
  local digest = hash.sha256(key .. json.encode(sensitive.reveal(question)))
  local path = files.join(directory_of(runtime), digest)
  local value = read(path, key, ttl)
  if value ~= nil then
    return value
  end
  value = ask()
  if not sensitive.within(value) then
    local written, err = pcall(function()
      files.write_private(
        path,
        crypto.encrypt(key, json.encode({ time = os.time(), value = value }), digest)
      )
    end)
    if not written then
      warn(err)
    end
  end
  return value
end

---@param runtime moonherd.Runtime
function M.clear(runtime)
  local directory = directory_of(runtime)
  for _, name in ipairs(files.list(directory)) do
    assert(uv.fs_unlink(files.join(directory, name)))
  end
end

return M

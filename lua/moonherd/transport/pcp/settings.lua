---Where the orchestrator is and how to speak to it: the inventory first, then its clients' files.
local errors = require("moonherd.base.errors")
local files = require("moonherd.base.files")
local json = require("moonherd.core.json")
local known_secrets = require("moonherd.secrets.known")
local tables = require("moonherd.base.tables")
local text = require("moonherd.base.text")

local M = {}

local FILES = {
  "/etc/puppetlabs/client-tools/orchestrator.conf",
  "~/.puppetlabs/client-tools/orchestrator.conf",
}

local DEFAULTS = {
  ["service-url"] = "",
  cacert = "/etc/puppetlabs/puppet/ssl/certs/ca.pem",
  ["token-file"] = "~/.puppetlabs/token",
  ["task-environment"] = "production",
  ["job-poll-interval"] = 1,
  ["job-poll-timeout"] = 1000,
  ["read-timeout"] = 60,
}

---@param format string
---@param ... any
---@return any nothing It raises.
local function invalid(format, ...)
  error(errors.new("bolt/validation-error", format:format(...)))
end

---@param path string
---@return table
local function read_options(path)
  local document, why = json.decode(files.read_text(path))
  local options = type(document) == "table" and (document.options or {})
  if type(options) ~= "table" then
    return invalid(
      "%s must be JSON with an object named options%s",
      path,
      why and ": " .. why or ""
    )
  end
  for name, default in pairs(DEFAULTS) do
    if options[name] ~= nil and type(options[name]) ~= type(default) then
      invalid("%s: %s must be a %s", path, name, type(default))
    end
  end
  return options
end

---@return table
local function read_files()
  local merged = DEFAULTS
  for _, name in ipairs(FILES) do
    local path = files.expand(name)
    merged = tables.merge(merged, files.kind(path) and read_options(path) or nil)
  end
  return merged
end

---@param given string
---@return string
local function base_url(given)
  local host, path = given:match("^[Hh][Tt][Tt][Pp][Ss]://([^/]+)(.-)/*$")
  if given == "" then
    invalid("The pcp transport needs a service-url, such as https://puppet.example.com:8143")
  elseif not host then
    invalid("The service-url '%s' must start with https://, since the token is sent to it", given)
  end
  return ("https://%s%s%s/orchestrator/v1/"):format(
    host,
    host:find(":%d+$") and "" or ":8143",
    path
  )
end

---@param runtime moonherd.Runtime
---@param target moonherd.Target
---@return table settings With the API's `url` and the `token` besides.
function M.of(runtime, target)
  local settings = tables.merge(runtime:part(read_files), target.transport_config)
  settings.url = base_url(settings["service-url"])
  settings.cacert = files.expand(settings.cacert)
  local path = files.expand(settings["token-file"])
  settings.token = text.trim(files.read_text(path))
  known_secrets.add(settings.token)
  if not settings.token:find("^%g+$") then
    invalid("%s must hold one token; get one with puppet-access login", path)
  end
  return settings
end

---@param target moonherd.Target
---@return string key The same for targets that may share a job.
function M.key(target)
  local settings = tables.merge(target.transport_config)
  settings.host = nil
  return json.encode(settings)
end

return M

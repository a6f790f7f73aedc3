---The `%h` and `${NAME}` of ssh_config.
local core = require("moonherd.core.ssh")
local failure = require("moonherd.transport.ssh.failure")
local files = require("moonherd.base.files")
local uv = require("luv")

local M = {}

local VARIABLE = "%${([^}]*)}"

---@class moonherd.SshNames
---@field alias string The name as it was given.
---@field hostname string
---@field port integer
---@field user string
---@field hostkeyalias string?
---@field proxyjump string?

---@type string?
local local_user

---@return string
function M.local_user()
  local_user = local_user or (uv.os_get_passwd() or {}).username or os.getenv("USER") or "root"
  return local_user
end

---@param chain string? As in ProxyJump.
---@return string host Of the last jump, without its user and port.
local function jump_host(chain)
  local last = (chain or ""):match("[^,]*$"):gsub("^ssh://", ""):match("[^@]*$")
  return chain ~= "none" and (last:match("^%[(.*)%]") or last:match("^[^:/]*")) or ""
end

---@param token string
---@param names moonherd.SshNames
---@return string|integer|nil
local function value_of(token, names)
  local fields = { h = "hostname", n = "alias", p = "port", r = "user" }
  if fields[token] then
    return names[fields[token]]
  elseif token == "C" then
    local text = uv.os_gethostname() .. names.hostname .. names.port .. names.user
    return ("%02x"):rep(20):format(core.sha1(text .. jump_host(names.proxyjump)):byte(1, -1))
  end
  return ({
    ["%"] = "%",
    d = uv.os_homedir(),
    i = uv.getuid(),
    j = jump_host(names.proxyjump),
    k = names.hostkeyalias or names.alias,
    l = uv.os_gethostname(),
    L = uv.os_gethostname():match("^[^.]*"),
    u = M.local_user(),
  })[token]
end

---@param text string
---@param names moonherd.SshNames
---@param check fun(value: string)?
---@return string
local function substitute(text, names, check)
  local expanded = text:gsub("%%(.?)", function(token)
    local value = value_of(token, names)
    if check and token:find("[hnrkj]") then
      check(tostring(value))
    end
    return value
  end)
  return expanded
end

---@param text string
---@param letters string? The tokens that it may have; by default, all.
---@return boolean known Whether we can expand all that it has.
function M.are_known(text, letters)
  local rest = text:gsub("%%[%%" .. (letters or "CdhijkLlnpru") .. "]", "")
  return not rest:find("%%")
end

---@param path string
---@return boolean known Whether we can expand it. We look up no other account's home.
function M.is_known_path(path)
  return M.are_known(path) and not path:find("^~[^/]")
end

---@param text string
---@return string? name Of the first `${NAME}` that has no value.
function M.unset_variable(text)
  for name in text:gmatch(VARIABLE) do
    if not os.getenv(name) then
      return name
    end
  end
end

---@param text string
---@return string text With the variables' values, in which there are no tokens.
function M.with_variables(text)
  local unset = M.unset_variable(text)
  if unset then
    failure.raise("CONNECT_ERROR", "ssh_config uses ${%s}, which is not set", unset)
  end
  local expanded = text:gsub(VARIABLE, function(name)
    return (assert(os.getenv(name)):gsub("%%", "%%%%"))
  end)
  return expanded
end

---@param text string
---@param names moonherd.SshNames
---@return string
function M.expand(text, names)
  return substitute(M.with_variables(text), names)
end

---@param text string
---@param names moonherd.SshNames
---@return string
function M.path(text, names)
  return M.expand(files.expand(text), names)
end

---Raises for a host or user that a shell or ssh would read as more than a name.
---@param name string
function M.check_name(name)
  if name:find("^%-") or name:find("[%s%c'\"`$\\;&<>|(){}*?]") then
    failure.raise("CONNECT_ERROR", "%q is not safe to put into a local command", name)
  end
end

---@param text string For the user's shell.
---@param names moonherd.SshNames
---@return string[] argv
function M.command(text, names)
  local shell = os.getenv("SHELL")
  shell = shell and shell ~= "" and shell or "/bin/sh"
  return { shell, "-c", substitute(text, names, M.check_name) }
end

return M

---What ssh_config says about one host, by OpenSSH's rules.
local config_file = require("moonherd.transport.ssh.config_file")
local fiber = require("moonherd.fiber")
local files = require("moonherd.base.files")
local keywords = require("moonherd.transport.ssh.keywords")
local patterns = require("moonherd.transport.ssh.patterns")
local tokens = require("moonherd.transport.ssh.tokens")

local M = { SYSTEM_FILE = "/etc/ssh/ssh_config" }

---Values by keyword in lower case. `unknown_criterion` names a Match that we cannot judge.
---@class moonherd.SshOptions: moonherd.SshNames
---@field [string] any

---@class moonherd.SshPass
---@field options table
---@field host string What Host lines are matched against.
---@field final boolean?

---@param pass moonherd.SshPass
---@return moonherd.SshNames
local function names_so_far(pass)
  local options = pass.options
  local hostname = options.hostname or "%h"
  return {
    alias = options.alias,
    hostname = pass.final and hostname
      or hostname:gsub("%%(.)", { h = options.alias, ["%"] = "%" }),
    port = options.port or 22,
    user = options.user or tokens.local_user(),
    hostkeyalias = options.hostkeyalias,
  }
end

---@async
---@param argv string[]
---@return boolean
local function succeeds(argv)
  local stream <close> = require("moonherd.core.process").spawn(argv)
  stream:end_input()
  return fiber.ending(stream).exit_code == 0
end

---@async
---@param criterion moonherd.SshCriterion
---@param pass moonherd.SshPass
---@return boolean
local function holds(criterion, pass)
  local name, argument, names = criterion.name, criterion.argument or "", names_so_far(pass)
  if name == "all" then
    return true
  elseif name == "final" or name == "canonical" then
    return pass.final == true
  elseif name == "exec" then
    return succeeds(tokens.command(argument, names))
  elseif name == "host" or name == "originalhost" then
    local host = name == "host" and names.hostname or names.alias
    return patterns.any(patterns.split(argument:lower()), host:lower())
  end
  local subject = name == "user" and names.user
    or name == "localuser" and tokens.local_user()
    or name == "tagged" and (pass.options.tag or "")
  if not subject then
    pass.options.unknown_criterion = name
    return criterion.negated
  end
  return patterns.any(patterns.split(argument), subject)
end

---@async
---@param block moonherd.SshBlock
---@param pass moonherd.SshPass
---@return boolean
local function applies(block, pass)
  for _, criterion in ipairs(block.criteria or {}) do
    if holds(criterion, pass) == criterion.negated then
      return false
    end
  end
  return not block.hosts or patterns.any(block.hosts, pass.host)
end

---Of ProxyJump and ProxyCommand the first wins, except that "ProxyJump none" stops no command.
---@param options table
---@param keyword string
---@return boolean
local function has_rival(options, keyword)
  return keyword == "proxyjump" and options.proxycommand ~= nil
    or keyword == "proxycommand" and (options.proxyjump or "none") ~= "none"
end

---@param options table
---@param keyword string
---@param value any
local function set(options, keyword, value)
  if keywords.REPEATED[keyword] then
    local values = options[keyword] or {}
    options[keyword] = values
    for _, earlier in ipairs(values) do
      if earlier == value then
        return
      end
    end
    values[#values + 1] = value
  elseif options[keyword] == nil and not has_rival(options, keyword) then
    options[keyword] = value
  end
end

---@async
---@param file moonherd.SshFile
---@param pass moonherd.SshPass
local function apply(file, pass)
  local general, named, g, n = file.general, file.named[pass.host] or {}, 1, 1
  while general[g] or named[n] do
    local block
    if named[n] and not (general[g] and general[g].line < named[n].line) then
      block, n = named[n], n + 1
    else
      block, g = applies(general[g], pass) and general[g] or {}, g + 1
    end
    for _, entry in ipairs(block) do
      if entry.included then
        apply(entry.included, pass)
      else
        set(pass.options, entry.keyword, entry.value)
      end
    end
  end
end

---@return moonherd.SshFile[] files The user's and the system's.
function M.load()
  local found, directory = {}, files.expand("~/.ssh")
  found[#found + 1] = config_file.load(directory .. "/config", directory)
  found[#found + 1] = config_file.load(M.SYSTEM_FILE, "/etc/ssh")
  return found
end

---@param file moonherd.SshFile
---@param name string
---@return boolean
local function lists(file, name)
  for _, block in ipairs(file.general) do
    for _, entry in ipairs(block) do
      if entry.included and lists(entry.included, name) then
        return true
      end
    end
  end
  return file.named[name] ~= nil
end

---@param runtime moonherd.Runtime
---@param name string
---@return boolean is_alias Whether a Host line without wildcards has that name.
function M.is_alias(runtime, name)
  for _, file in ipairs(runtime:part(M.load)) do
    if lists(file, name) then
      return true
    end
  end
  return false
end

---@async
---@param sources moonherd.SshFile[]
---@param given table `alias`, and what beats the files as ssh's arguments do. It is filled in.
---@return moonherd.SshOptions
function M.resolve(sources, given)
  local pass, has_final = { options = given, host = given.alias }, false
  for _, file in ipairs(sources) do
    apply(file, pass)
    has_final = has_final or file.has_final == true
  end
  local hostname = names_so_far(pass).hostname
  given.hostname = hostname:find("%%") and hostname or hostname:lower() -- A zone keeps its case.
  pass.host, pass.final = given.hostname, true
  for _, file in ipairs(has_final and sources or {}) do
    apply(file, pass)
  end
  local names = names_so_far(pass)
  given.port, given.user = names.port, names.user
  return given
end

return M

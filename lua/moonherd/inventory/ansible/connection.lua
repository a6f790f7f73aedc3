---Turns a host's `ansible_*` variables into a transport's settings.
local errors = require("moonherd.base.errors")
local json = require("moonherd.core.json")
local literal = require("moonherd.inventory.ansible.literal")
local sensitive = require("moonherd.base.sensitive")
local tables = require("moonherd.base.tables")
local uri = require("moonherd.inventory.uri")
local variables = require("moonherd.inventory.ansible.variables")

local M = {}

local TRANSPORTS = { smart = "ssh", paramiko = "ssh", paramiko_ssh = "ssh", psrp = "winrm" }

---@param words string[] Arguments of `ssh`.
---@return table<string, string> given Each `-o`'s first value, by its name in lower case.
---@return boolean has_others Whether there is more than `-o` and `-J`.
local function ssh_options(words)
  local given, has_others, at = {}, false, 1
  while words[at] do
    local flag, text = words[at]:match("^%-([oJ])(.*)$")
    if text == "" then
      at, text = at + 1, words[at + 1] or ""
    end
    local name, value = (flag == "J" and "ProxyJump=" .. text or text or ""):match(
      "^(%w+)[%s=]+(.+)$"
    )
    if name then
      given[name:lower()] = given[name:lower()] or value
    end
    at, has_others = at + 1, has_others or not name
  end
  return given, has_others
end

---Options that the built-in client has are taken over. With any other, OpenSSH itself connects.
---@param host moonherd.AnsibleHost
---@param settings table
local function add_ssh_arguments(host, settings)
  local words = literal.words((settings.common_args or "") .. " " .. (settings.extra_args or ""))
    or variables.fail(
      host,
      host.variables.common_args or host.variables.extra_args,
      "has a quote that is not closed."
    )
  local given, has_others = ssh_options(words)
  local jump = given.proxyjump
  given.proxyjump = nil
  if given.stricthostkeychecking == "no" then
    settings["host-key-check"], given.stricthostkeychecking = false, nil
    if given.userknownhostsfile == "/dev/null" then
      given.userknownhostsfile = nil
    end
  end
  if has_others or next(given) then
    settings["native-ssh"], settings["ssh-command"] = true, tables.extend({ "ssh" }, words)
  else
    settings.proxyjump = jump
  end
end

---@param host moonherd.AnsibleHost
---@param settings table
---@return string? transport nil if nothing says.
local function transport_of(host, settings)
  local name = type(settings.connection) == "string" and settings.connection:match("[^.]*$")
  name = TRANSPORTS[name] or name
  if name and not host.inventory.runtime.transport_options[name] then
    variables.fail(host, "ansible_connection", "names '%s', for which there is no transport.", name)
  end
  -- A `localhost` with an address of its own is a machine behind a forwarded port.
  return name or host.name == "localhost" and (settings.host or settings.port) and "ssh" or nil
end

---@param host moonherd.AnsibleHost
---@param settings table
local function derive(host, settings)
  if settings.common_args or settings.extra_args then
    add_ssh_arguments(host, settings)
  end
  if settings.become then
    settings["run-as"] = settings.become_user or "root"
    settings["run-as-command"] = settings.become_method == "doas" and { "doas", "-u" } or nil
  end
  if type(settings["private-key"]) == "string" then -- Ansible starts at the working directory.
    settings["private-key"] = require("moonherd.base.files").absolute(settings["private-key"])
  end
  if settings.scheme == "http" or not settings.scheme and settings.port == 5985 then
    settings.ssl = false
  end
  if settings.validation == "ignore" then
    settings["ssl-verify"] = false
  end
  settings["login-shell"] = settings.shell == "powershell" and "powershell" or nil
end

---@param host moonherd.AnsibleHost
---@return table config
local function config_of(host)
  local settings, section = {}, {}
  variables.read_all(host, host.own.connecting, settings)
  variables.read_all(host, host.inherited.connecting, settings)
  derive(host, settings)
  local transport = transport_of(host, settings)
  local accepted = host.inventory.runtime.transport_options[transport or "ssh"].keys or {}
  for key, value in pairs(settings) do
    if accepted[key] and key ~= "host" then
      section[key] = value
    end
  end
  return { transport = transport, [transport or "ssh"] = section }
end

---@async
---@param host moonherd.AnsibleHost
---@return string
local function address_of(host)
  local variable = variables.layer_of(host, "ansible_ssh_host") and "ansible_ssh_host"
    or "ansible_host"
  local layer = variables.layer_of(host, variable)
  local given = layer and layer[variable] ~= json.null and variables.read(host, variable)
  local address = given and tostring(sensitive.unwrap(host.inventory.open(given))) or host.name
  if given and not uri.is_host(address) then
    variables.fail(host, variable, "of %s must be a host name or an address.", host.name)
  elseif not uri.is_host(address) then
    local msg = ("The host '%s' is not a host name, so it needs an ansible_host."):format(address)
    error(errors.new("bolt.inventory/validation-error", msg, { file = host.inventory.source }))
  end
  return address
end

---@async
---@param inventory moonherd.Inventory
---@param name string
---@param own moonherd.AnsibleVars
---@param inherited moonherd.AnsibleVars
---@return moonherd.Layer definition
function M.define(inventory, name, own, inherited)
  local host = { inventory = inventory, name = name, own = own, inherited = inherited }
  -- Most hosts add only an address to what their groups say, and can share the rest.
  local first = next(own.connecting)
  local is_usual = name ~= "localhost"
    and (not first or first == "ansible_host" and not next(own.connecting, first))
  local config = is_usual and inherited.usual_config
  if not config then
    host.variables = {}
    config = config_of(host)
    inherited.usual_config = is_usual and not host.has_templates and config
      or inherited.usual_config
  end
  local address = address_of(host)
  return { vars = own.vars, uri = { text = address, host = address }, config = config }
end

return M

---Turns a host's `ansible_*` variables into a transport's settings.
local data = require("moonherd.inventory.data")
local literal = require("moonherd.inventory.ansible.literal")
local sensitive = require("moonherd.base.sensitive")
local shape = require("moonherd.inventory.shape")
local tables = require("moonherd.base.tables")
local uri = require("moonherd.inventory.uri")

local M = {}

local TEXT, SECRET, BOOLEAN = { scalar = "text" }, { scalar = "secret" }, { scalar = "boolean" }

---Each setting's shape, and then its variables without `ansible_`. As in Ansible, the last wins.
local VARIABLES = {
  connection = { TEXT, "connection" },
  host = { TEXT, "host", "ssh_host" },
  port = { { scalar = "port" }, "port", "ssh_port" },
  user = { TEXT, "user", "ssh_user" },
  password = { SECRET, "password", "ssh_pass", "ssh_password" },
  ["private-key"] = { TEXT, "private_key_file", "ssh_private_key_file" },
  ["host-key-check"] = { BOOLEAN, "host_key_checking", "ssh_host_key_checking" },
  ["connect-timeout"] = { { scalar = "seconds" }, "timeout", "ssh_timeout" },
  ["sudo-password"] = { SECRET, "sudo_pass", "become_password", "become_pass" },
  ["sudo-executable"] = { TEXT, "become_exe" },
  common_args = { TEXT, "ssh_common_args" },
  extra_args = { TEXT, "ssh_extra_args" },
  become = { BOOLEAN, "become" },
  become_user = { TEXT, "become_user" },
  become_method = { { scalar = "text", one_of = { "sudo", "doas" } }, "become_method" },
  shell = { TEXT, "shell_type" },
  scheme = { { scalar = "text", one_of = { "http", "https" } }, "winrm_scheme" },
  validation = { TEXT, "winrm_server_cert_validation" },
}

---@type table<string, { setting: string, shape: moonherd.Shape, rank: integer }>
local BY_VARIABLE = {}
for setting, row in pairs(VARIABLES) do
  for rank = 2, #row do
    BY_VARIABLE["ansible_" .. row[rank]] = { setting = setting, shape = row[1], rank = rank }
  end
end

local TRANSPORTS = { smart = "ssh", paramiko = "ssh", paramiko_ssh = "ssh", psrp = "winrm" }

---@class moonherd.AnsibleHost
---@field inventory moonherd.Inventory
---@field name string
---@field layers table[] Its variables, weakest first.
---@field variables table<string, string> By setting, the variable that gives it.

---@param host moonherd.AnsibleHost
---@param variable string
---@return table? layer The strongest that has it.
local function layer_of(host, variable)
  for i = #host.layers, 1, -1 do
    if host.layers[i][variable] ~= nil then
      return host.layers[i]
    end
  end
end

---@param host moonherd.AnsibleHost
---@param variable string
---@param format string
---@param ... any
local function fail(host, variable, format, ...)
  host.inventory.sources:fail(
    layer_of(host, variable),
    variable,
    "%s %s",
    variable,
    format:format(...)
  )
end

---Of Jinja, only `{{ variable }}` and `{{ lookup('env', 'NAME') }}` are known.
---@param host moonherd.AnsibleHost
---@param variable string
---@param depth integer
---@return string text
local function render(host, variable, depth)
  local text = host.inventory.sources:text(layer_of(host, variable) --[[@as table]], variable)
  if not text or depth > 8 or #text > 4096 then
    fail(host, variable, "must be a short text that does not lead back to itself.")
  end
  ---@cast text string
  if text:find("^%$ANSIBLE_VAULT") then
    fail(host, variable, "is encrypted with Ansible Vault. Use a _plugin reference in its place.")
  end
  return (
    text:gsub("{[{%%].-[}%%]}", function(expression)
      local name = expression:match("^{{%s*([%w_]+)%s*}}$")
      local from_environment =
        expression:gsub("%s", ""):match("^{{lookup%(['\"][%w.]*env['\"],['\"]([%w_]+)['\"]%)}}$")
      return name == "inventory_hostname" and host.name
        or from_environment and (os.getenv(from_environment) or "")
        or name and layer_of(host, name) and render(host, name, depth + 1)
        or fail(
          host,
          variable,
          "has a template that is more than a known variable or lookup('env', ...)."
        )
    end)
  )
end

---@param host moonherd.AnsibleHost
---@param variable string
---@return any value
local function read(host, variable)
  local layer, wanted =
    layer_of(host, variable), --[[@as table]]
    BY_VARIABLE[variable].shape
  local value = layer[variable]
  if type(value) == "string" and (value:find("{[{%%]") or value:find("^%$ANSIBLE_VAULT")) then
    layer = { [variable] = render(host, variable, 0) }
  end
  return shape.check(host.inventory.sources, wanted, layer, variable, variable)
end

---Options that the built-in client has are taken over. With any other, OpenSSH itself connects.
---@param host moonherd.AnsibleHost
---@param settings table
local function add_ssh_arguments(host, settings)
  local words = literal.words((settings.common_args or "") .. " " .. (settings.extra_args or ""))
    or fail(
      host,
      host.variables.common_args or host.variables.extra_args,
      "has a quote that is not closed."
    )
  local rest = (" " .. table.concat(words, " "))
    :gsub(" %-J ?", " -oProxyJump=")
    :gsub(" %-o ", " -o")
  local jump, unchecked =
    rest:match(" %-oProxyJump=(%S+)"), rest:find(" %-oStrictHostKeyChecking=no%f[%W]")
  rest = rest:gsub(" %-oProxyJump=%S+", ""):gsub(" %-oStrictHostKeyChecking=no%f[%W]", "")
  if unchecked then
    settings["host-key-check"] = false
    rest = rest:gsub(" %-oUserKnownHostsFile=/dev/null", "")
  end
  if rest:find("%S") then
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
    fail(host, "ansible_connection", "names '%s', for which there is no transport.", name)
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

---@param inventory moonherd.Inventory
---@param name string
---@param layers table[] The host's variables, weakest first.
---@param vars table The same, merged. Its passwords are made secrets.
---@return moonherd.Layer definition
function M.define(inventory, name, layers, vars)
  local host, settings = { inventory = inventory, name = name, layers = layers, variables = {} }, {}
  for variable, value in pairs(vars) do
    local known = not data.is_absent(value) and BY_VARIABLE[variable]
    local rival = known and BY_VARIABLE[host.variables[known.setting]]
    if known and not (rival and rival.rank > known.rank) then
      host.variables[known.setting], settings[known.setting] = variable, read(host, variable)
    end
    if known and known.shape == SECRET and not data.is_reference(value) then
      vars[variable] = sensitive.new(value)
    end
  end
  derive(host, settings)

  local transport, section = transport_of(host, settings), {}
  local address = inventory.open(settings.host) or name
  address = tostring(sensitive.unwrap(address))
  if not uri.is_host(address) then
    fail(
      host,
      host.variables.host or "ansible_host",
      "of %s must be a host name or an address.",
      name
    )
  end
  local accepted = inventory.runtime.transport_options[transport or "ssh"].keys
  for key, value in pairs(settings) do
    if accepted[key] and key ~= "host" then
      section[key] = value
    end
  end
  return {
    vars = vars,
    uri = { text = address, host = address },
    config = { transport = transport, [transport or "ssh"] = section },
  }
end

return M

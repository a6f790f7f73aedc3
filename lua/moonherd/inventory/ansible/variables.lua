---A host's Ansible variables, and the values of those that say how to reach it.
local data = require("moonherd.inventory.data")
local json = require("moonherd.core.json")
local sensitive = require("moonherd.base.sensitive")
local shape = require("moonherd.inventory.shape")
local tables = require("moonherd.base.tables")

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

---These decide other settings, so a plugin that gives one cannot be left until it is needed.
local DECIDING = tables.set({
  "connection",
  "common_args",
  "extra_args",
  "become",
  "become_method",
  "shell",
  "scheme",
  "validation",
})

---Layers of variables, merged.
---@class moonherd.AnsibleVars: moonherd.Layer
---@field usual_config table? That of the hosts which inherit these and add nothing.
---@field vars table With its passwords as secrets.
---@field layers table[] As written, weakest first.
---@field connecting table<string, table> For each variable of a connection, the layer that gives it.

---@param sources moonherd.Sources
---@param layers table[] Weakest first.
---@return moonherd.AnsibleVars
function M.merge(sources, layers)
  local vars, connecting = {}, {}
  for i = 1, #layers do
    for variable, value in pairs(layers[i]) do
      local known = BY_VARIABLE[variable]
      if known then
        connecting[variable] = layers[i]
        local is_secret = known.shape == SECRET
          and not tables.is_plain(value)
          and not data.is_absent(value)
        value = is_secret and sensitive.new(value) or value
      elseif variable:find("^A") and BY_VARIABLE[variable:lower()] then
        local msg = "%s has no effect. Did you mean '%s'?"
        sources:warn(layers[i], variable, msg, variable, variable:lower())
      end
      vars[variable] = value
    end
  end
  vars._plugin = nil -- Or the whole of them would be a reference.
  return { vars = vars, layers = layers, connecting = connecting }
end

---@class moonherd.AnsibleHost
---@field inventory moonherd.Inventory
---@field name string
---@field own moonherd.AnsibleVars
---@field inherited moonherd.AnsibleVars
---@field has_templates boolean?
---@field variables table<string, string> By setting, the variable that gives it.

---@param host moonherd.AnsibleHost
---@param variable string
---@return table? layer The strongest that has it.
function M.layer_of(host, variable)
  local merged = host.own.vars[variable] ~= nil and host.own or host.inherited
  if BY_VARIABLE[variable] then
    return merged.connecting[variable]
  end
  for i = #merged.layers, 1, -1 do
    if merged.layers[i][variable] ~= nil then
      return merged.layers[i]
    end
  end
end

---@param host moonherd.AnsibleHost
---@param variable string
---@param format string
---@param ... any
---@return any never
function M.fail(host, variable, format, ...)
  return host.inventory.sources:fail(
    M.layer_of(host, variable),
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
  local text = host.inventory.sources:text(M.layer_of(host, variable) --[[@as table]], variable)
  if not text or depth > 8 or #text > 4096 then
    M.fail(host, variable, "must be a short text that does not lead back to itself.")
  end
  ---@cast text string
  if text:find("^%$ANSIBLE_VAULT") then
    M.fail(host, variable, "is encrypted with Ansible Vault. Use a _plugin reference in its place.")
  end
  return (
    text:gsub("{[{%%].-[}%%]}", function(expression)
      local name = expression:match("^{{%s*([%w_]+)%s*}}$")
      local from_environment =
        expression:gsub("%s", ""):match("^{{lookup%(['\"][%w.]*env['\"],['\"]([%w_]+)['\"]%)}}$")
      return name == "inventory_hostname" and host.name
        or from_environment and (os.getenv(from_environment) or "")
        or name and M.layer_of(host, name) and render(host, name, depth + 1)
        or M.fail(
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
function M.read(host, variable)
  local layer = M.layer_of(host, variable) --[[@as table]]
  local value, wanted = layer[variable], BY_VARIABLE[variable].shape
  if data.is_reference(value) and DECIDING[BY_VARIABLE[variable].setting] then
    layer = { [variable] = host.inventory.open(value) }
    if data.is_absent(layer[variable]) then
      return nil
    end
  elseif type(value) == "string" and (value:find("{[{%%]") or value:find("^%$ANSIBLE_VAULT")) then
    layer, host.has_templates = { [variable] = render(host, variable, 0) }, true
  elseif type(value) == "string" and wanted == TEXT then
    if value:find("%s[#;]") and not variable:find("_args$") then
      M.fail(host, variable, "has a comment in its value. Put that on a line of its own.")
    end
    return value ~= "" and value or nil
  end
  return shape.check(host.inventory.sources, wanted, layer, variable, variable)
end

---@param host moonherd.AnsibleHost
---@param variables table<string, any>
---@param settings table Gets what they say.
function M.read_all(host, variables, settings)
  for variable in pairs(variables) do
    local known = BY_VARIABLE[variable]
    local rival = BY_VARIABLE[host.variables[known.setting]]
    if
      not (rival and rival.rank >= known.rank)
      and M.layer_of(host, variable)[variable] ~= json.null
    then
      host.variables[known.setting], settings[known.setting] = variable, M.read(host, variable)
    end
  end
end

return M

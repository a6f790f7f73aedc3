---What `inventory show` and `group show` say. It holds no password.
local config = require("moonherd.inventory.config")
local fiber = require("moonherd.fiber")
local incomplete = require("moonherd.inventory.incomplete")
local json = require("moonherd.core.json")
local redact = require("moonherd.secrets.redact")
local secret_names = require("moonherd.secrets.names")
local sensitive = require("moonherd.secrets.sensitive")
local tables = require("moonherd.base.tables")
local walk = require("moonherd.secrets.walk")

local M = {}

local ORDER = {
  "name",
  "uri",
  "alias",
  "config",
  "vars",
  "features",
  "facts",
  "plugin_hooks",
  "groups",
  "errors",
}

---YAML may fold or quote a text past recognition, so known secrets are masked before it does.
---@type moonherd.Visitor
local function hide_secret(value, key)
  if sensitive.is(value) or secret_names.mentions_secret(key) and type(value) ~= "boolean" then
    return sensitive.PLACEHOLDER
  end
  return type(value) == "string" and redact.text(value) or nil
end

---@async
---@param target moonherd.Target
---@return table
local function config_of(target)
  config.expect_usable(target)
  return { transport = target.transport, [target.transport] = config.without_secrets(target) }
end

---@async
---@param target moonherd.Target
---@param failures table<string, true> Gets the message of each variable that is left out.
---@return table
local function vars_of(target, failures)
  for _, err in pairs(incomplete.failures(target.vars)) do
    failures[tostring(err)] = true
  end
  return incomplete.known(target.vars)
end

---@async
---@param target moonherd.Target
---@return string?
local function uri_of(target)
  return target.uri
end

---What Ansible's variables leave unknown is listed under `errors`, so that one host hides no others.
---@async
---@param target moonherd.Target
---@return table detail Plain data.
function M.target(target)
  local failures = {}
  local uses_ansible = target.connection_vars[1] or target.is_named_by_host
  ---@async
  local function part(read)
    local ok, value = fiber.try(read, target, failures)
    if ok then
      return value or json.null
    elseif not uses_ansible or value.kind ~= "bolt.inventory/validation-error" then
      error(value)
    end
    failures[tostring(value)] = true
    return json.null
  end
  local detail = {
    name = target.name,
    uri = part(uri_of),
    alias = target.target_alias,
    config = part(config_of),
    vars = part(vars_of),
    features = target.features,
    facts = target.facts,
    plugin_hooks = target.plugin_hooks,
    groups = target.groups,
  }
  detail.errors = next(failures) and tables.sorted_keys(failures)
  detail = walk.map(detail, hide_secret)
  detail.name = target.name -- Programs depend on it.
  return json.object(detail, ORDER)
end

---@async
---@param inventory moonherd.Inventory
---@param targets moonherd.Target[]
---@param detail boolean? Give each target's data in place of its name.
---@return { inventory: table, adhoc: table, targets: any[], count: integer }
function M.targets(inventory, targets, detail)
  local all = json.array(tables.map(targets, detail and M.target or tostring))
  local listed = json.array()
  local ad_hoc = json.array()
  for i, target in ipairs(targets) do
    table.insert(target.memberships[1] and listed or ad_hoc, all[i])
  end
  local file = inventory:load().source or json.null
  local default = inventory:default_file()
  return json.object({
    inventory = { count = #listed, targets = listed, file = file, default = default },
    adhoc = { count = #ad_hoc, targets = ad_hoc },
    targets = all,
    count = #targets,
  }, { "inventory", "adhoc", "targets", "count" })
end

---@async
---@param inventory moonherd.Inventory
---@return { groups: string[], count: integer }
function M.groups(inventory)
  local names = tables.sorted_keys(inventory:load().groups)
  return { groups = names, count = #names }
end

return M

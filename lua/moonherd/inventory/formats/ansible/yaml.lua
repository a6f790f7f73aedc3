---Reads Ansible's YAML format.
local data = require("moonherd.project.data")
local json = require("moonherd.core.json")
local suggest = require("moonherd.base.suggest")

local M = {}

local KEYS = { hosts = true, vars = true, children = true }

---@param sources moonherd.Sources
---@param container table
---@param key string
---@param what string
---@return table? map nil for a null.
local function map_at(sources, container, key, what)
  local value = container[key]
  if data.is_absent(value) then
    return nil
  elseif type(value) == "string" and (key == "hosts" or key == "children") then
    return { [value] = json.null }
  elseif not data.is_map(value) then
    sources:fail(container, key, "%s must be a map, not %s.", what, data.kind(value))
  end
  return value
end

---@param sources moonherd.Sources
---@param model moonherd.AnsibleModel
---@param entries table Groups by name.
---@param parent moonherd.AnsibleGroup?
local function read_groups(sources, model, entries, parent)
  for _, name in ipairs(json.keys(entries)) do
    local group = model:group(name)
    local entry = map_at(sources, entries, name, "The group " .. name) or {}
    if parent then
      table.insert(parent.children, name)
    end
    for key in pairs(entry) do
      if not KEYS[key] then
        local msg = "A group has hosts, vars and children, but no '%s'.%s"
        sources:fail(entry, key, msg, key, suggest.hint(key, KEYS))
      end
    end
    group.vars[#group.vars + 1] = map_at(sources, entry, "vars", "vars")
    local hosts = map_at(sources, entry, "hosts", "hosts") or {}
    for _, host in ipairs(json.keys(hosts)) do
      local why = model:add_hosts(group, host, map_at(sources, hosts, host, "A host's vars"))
      if why then
        sources:fail(hosts, host, "Invalid host '%s': %s.", host, why)
      end
    end
    read_groups(sources, model, map_at(sources, entry, "children", "children") or {}, group)
  end
end

---@param sources moonherd.Sources
---@param model moonherd.AnsibleModel
---@param part moonherd.InventoryPart
function M.read(sources, model, part)
  if type(part.content.plugin) == "string" then
    local msg =
      "Only Ansible can run its plugin %s. Name a script that runs: ansible-inventory -i FILE --list"
    sources:fail(part.content, "plugin", msg, part.content.plugin)
  end
  read_groups(sources, model, part.content)
end

return M

---Reads an Ansible inventory. Each host gets the variables that Ansible would give it.
local Model = require("moonherd.inventory.ansible.model")
local connection = require("moonherd.inventory.ansible.connection")
local errors = require("moonherd.base.errors")
local files = require("moonherd.base.files")
local groups = require("moonherd.inventory.group")
local tables = require("moonherd.base.tables")
local variables = require("moonherd.inventory.ansible.variables")

local M = {}

local READERS = { ini = "ini", yaml = "yaml", script = "script", listing = "script" }
local SUFFIXES = { "", ".yml", ".yaml", ".json" }
local PRIORITY = "ansible_group_priority"

---@param sources moonherd.Sources
---@param path string A file, or a directory that is read in order of name.
---@param layers table[] Gets the variables of each file.
---@return table[] layers
local function read_vars(sources, path, layers)
  if files.kind(path) ~= "directory" then
    local text = files.read_text(path)
    if text:find("^%$ANSIBLE_VAULT") then
      local msg = "It is encrypted with Ansible Vault, which moonherd cannot read."
      error(errors.new("bolt/file-error", msg, { file = path, line = 1 }))
    end
    local root = sources:decode(text, path, require("moonherd.inventory.format").TAGS)
    layers[#layers + 1] = sources:expect_map(root, path)
    return layers
  end
  for _, name in ipairs(files.list(path)) do
    if name:find("^[^.]*[^.~]$") or name:find("^[^.].*%.ya?ml$") or name:find("^[^.].*%.json$") then
      read_vars(sources, files.join(path, name), layers)
    end
  end
  return layers
end

---@param sources moonherd.Sources
---@param directory string? That of `group_vars` or `host_vars`.
---@return fun(name: string): table[] layers
local function vars_directory(sources, directory)
  local present = tables.set(directory and files.list(directory) or {})
  local suffixes = next(present) and SUFFIXES or {}
  return function(name)
    for _, suffix in ipairs(suffixes) do
      if present[name .. suffix] then
        return read_vars(sources, files.join(directory --[[@as string]], name .. suffix), {})
      end
    end
    return {}
  end
end

---@param inventory moonherd.Inventory
---@param group moonherd.TargetGroup
---@param depths table<moonherd.TargetGroup, integer|false> False while it is being worked out.
---@return integer depth That of its longest path from `all`.
local function depth_of(inventory, group, depths)
  if depths[group] == false then
    local msg = ("The group %s is among its own children."):format(group.name)
    error(errors.new("bolt.inventory/validation-error", msg, { file = inventory.source }))
  elseif not depths[group] then
    depths[group] = false
    local depth = 0
    for _, parent in ipairs(group.parents) do
      depth = math.max(depth, depth_of(inventory, parent, depths) + 1)
    end
    depths[group] = depth
  end
  return depths[group] --[[@as integer]]
end

---The deeper group wins, then that of higher priority, then the later name.
---@param inventory moonherd.Inventory
---@param model moonherd.AnsibleModel
local function rank_groups(inventory, model)
  local depths, priorities, ranked = {}, {}, tables.merge(inventory.group_list)
  for _, group in ipairs(ranked) do
    depth_of(inventory, group, depths)
    priorities[group] = 1
    for _, vars in ipairs(model.groups[group.name].vars) do
      priorities[group], vars[PRIORITY] = tonumber(vars[PRIORITY]) or priorities[group], nil
    end
  end
  table.sort(ranked, function(left, right)
    if depths[left] ~= depths[right] then
      return depths[left] > depths[right]
    elseif priorities[left] ~= priorities[right] then
      return priorities[left] > priorities[right]
    end
    return left.name > right.name
  end)
  for rank, group in ipairs(ranked) do
    group.rank = rank
  end
end

---@param inventory moonherd.Inventory
---@param model moonherd.AnsibleModel
local function add_groups(inventory, model)
  for _, name in ipairs(model.group_names) do
    local _ = inventory.groups[name] or inventory:add_group(name)
  end
  for _, group in ipairs(inventory.group_list) do
    for _, child in ipairs(group ~= inventory.all and model.groups[group.name].children or {}) do
      groups.link(group, inventory.groups[child])
    end
  end
  for _, group in ipairs(inventory.group_list) do
    if group ~= inventory.all and not group.parents[1] then
      groups.link(inventory.all, group)
    end
  end
  rank_groups(inventory, model)
end

---@param inventory moonherd.Inventory
---@param model moonherd.AnsibleModel
local function add_hosts(inventory, model)
  local ungrouped = inventory.groups.ungrouped
  -- `all` and `ungrouped` are the first two. Their hosts are ungrouped if no other group has them.
  for index = #inventory.group_list, 1, -1 do
    local group = inventory.group_list[index]
    for _, name in ipairs(model.groups[group.name].hosts) do
      if index > 2 or not inventory.targets[name] then
        groups.add(
          index > 2 and group or ungrouped,
          inventory.targets[name] or inventory:add_target(name)
        )
      end
    end
  end
end

---Hosts in the same groups share one table of what they inherit.
---@async
---@param inventory moonherd.Inventory
---@param model moonherd.AnsibleModel
---@param directory string?
local function define_hosts(inventory, model, directory)
  local group_vars =
    vars_directory(inventory.sources, directory and files.join(directory, "group_vars"))
  local host_vars =
    vars_directory(inventory.sources, directory and files.join(directory, "host_vars"))
  local from_files, inherited = {}, {}
  for _, group in ipairs(inventory.group_list) do
    from_files[group] = group_vars(group.name)
    -- For targets that a plan adds, or that only a pattern names.
    local layers = tables.extend(tables.merge(model.groups[group.name].vars), from_files[group])
    group.layer.vars = variables.merge(inventory.sources, layers).vars
  end

  ---Every `group_vars` beats all that the inventory itself says of groups.
  local function inherit(lineage)
    local inline, filed = {}, {}
    for i = #lineage, 1, -1 do
      tables.extend(inline, model.groups[lineage[i].name].vars)
      tables.extend(filed, from_files[lineage[i]])
    end
    return variables.merge(inventory.sources, tables.extend(inline, filed))
  end

  for _, target in ipairs(groups.collect(inventory.all, {}, {})) do
    local name, lineage = target.name, target.lineage
    local shared = inherited[lineage] or inherit(lineage)
    local own =
      variables.merge(inventory.sources, tables.extend(model.hosts[name], host_vars(name)))
    local definition = connection.define(inventory, name, own, shared)
    inherited[lineage], target.address = shared, definition.uri
    target.definitions = { definition, shared }
    if inventory.groups[name] then
      inventory.sources:warn(
        nil,
        nil,
        "%s is both a host and a group; a pattern means the group.",
        name
      )
    end
  end
end

---@async
---@param inventory moonherd.Inventory
---@param parts moonherd.InventoryPart[]
---@param directory string? Where `group_vars` and `host_vars` are.
function M.load(inventory, parts, directory)
  local model = Model.new()
  for _, part in ipairs(parts) do
    require("moonherd.inventory.ansible." .. READERS[part.format]).read(
      inventory.sources,
      model,
      part
    )
  end
  add_groups(inventory, model)
  add_hosts(inventory, model)
  define_hosts(inventory, model, directory)
end

return M

---Tells which format an inventory is in, from what it holds.
local bolt = require("moonherd.inventory.bolt")
local data = require("moonherd.inventory.data")
local files = require("moonherd.base.files")
local uv = require("luv")

local M = {}

---One file of an inventory.
---@class moonherd.InventoryPart
---@field format "bolt"|"yaml"|"ini"|"script"|"listing" The last is what a script prints.
---@field path string?
---@field content any Its data, or for INI its text.

---Ansible marks text with these.
M.TAGS = { ["!unsafe"] = true, ["!vault"] = true }
local NOT_INVENTORIES = require("moonherd.base.tables").set({
  "bak",
  "cfg",
  "md",
  "orig",
  "pyc",
  "retry",
  "rst",
  "swp",
  "txt",
})

---Ansible's top level is a map of groups, or names one of its plugins.
---@param document table
---@return "bolt"|"yaml"|"listing"
local function format_of(document)
  if
    data.is_reference(document)
    or data.is_list(document.targets)
    or data.is_list(document.groups)
  then
    return "bolt"
  elseif document._meta then
    return "listing"
  end
  for key, value in pairs(document) do
    local is_group = data.is_map(value) and (value.hosts or value.children or key == "all")
    if (is_group or key == "plugin") and not bolt.TOP_KEYS[key] then
      return "yaml"
    end
  end
  return "bolt"
end

---@param text string
---@return boolean ini Whether its first line that says anything is a section or a host.
local function is_ini(text)
  for line in text:gmatch("[^\n]+") do
    local word = line:match("^%s*([^%s#].*)")
    if word then
      local is_key = (word .. " "):find("^[^%s=;]+%s*:%s")
      return not is_key and not word:find("^[-{%%\"']")
    end
  end
  return false
end

---@async
---@param inventory moonherd.Inventory
---@param root any
---@param path string?
---@return moonherd.InventoryPart
local function part_of_data(inventory, root, path)
  local document = inventory.sources:expect_map(inventory.open(root), path or inventory.source)
  return { format = format_of(document), path = path, content = document }
end

---@async
---@param inventory moonherd.Inventory
---@param path string
---@return moonherd.InventoryPart
local function part_of_file(inventory, path)
  local text = files.read_text(path)
  local is_program = text:find("^#!") or text:find("^\127ELF")
  if is_program and uv.fs_access(path, "X") then
    return { format = "script", path = path }
  elseif path:find("%.ya?ml$") or path:find("%.json$") then
    return part_of_data(inventory, inventory.sources:decode(text, path, M.TAGS), path)
  elseif is_program then
    local msg = "It is a script, but not executable. Run chmod +x on it."
    error(require("moonherd.base.errors").new("bolt/file-error", msg, { file = path, line = 1 }))
  elseif path:find("%.ini$") or is_ini(text) then
    return { format = "ini", path = path, content = text }
  end
  return part_of_data(inventory, inventory.sources:decode(text, path, M.TAGS), path)
end

---@async
---@param inventory moonherd.Inventory
---@param directory string
---@param parts moonherd.InventoryPart[] Gets those in it, in order of name.
local function collect_parts(inventory, directory, parts)
  for _, name in ipairs(files.list(directory)) do
    local path = files.join(directory, name)
    local skipped = name:find("^%.") or name:find("~$") or NOT_INVENTORIES[name:match("%.(%w+)$")]
    local kind = not skipped and name ~= "group_vars" and name ~= "host_vars" and files.kind(path)
    if kind == "directory" then
      collect_parts(inventory, path, parts)
    elseif kind then
      local part = part_of_file(inventory, path)
      if part.format == "bolt" and (part.content.targets or part.content.groups) then
        inventory.sources:fail(
          part.content,
          nil,
          "Name this file itself: only Ansible's inventories can be a directory."
        )
      end
      part.format = part.format == "bolt" and "yaml" or part.format
      parts[#parts + 1] = part
    end
  end
end

---@async
---@param inventory moonherd.Inventory
---@param part moonherd.InventoryPart
local function load_part(inventory, part)
  if part.format == "bolt" then
    return bolt.load(inventory, part.content)
  end
  require("moonherd.inventory.ansible").load(
    inventory,
    { part },
    part.path and files.dirname(part.path)
  )
end

---@async
---@param inventory moonherd.Inventory
---@param root any
function M.load_data(inventory, root)
  load_part(inventory, part_of_data(inventory, root))
end

---@async
---@param inventory moonherd.Inventory
---@param path string
function M.load_path(inventory, path)
  if files.kind(path) ~= "directory" then
    return load_part(inventory, part_of_file(inventory, path))
  end
  local parts = {}
  collect_parts(inventory, path, parts)
  require("moonherd.inventory.ansible").load(inventory, parts, path)
end

return M

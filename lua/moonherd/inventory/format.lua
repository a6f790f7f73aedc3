---Tells which format an inventory is in, from what it holds.
local bolt = require("moonherd.inventory.bolt")
local data = require("moonherd.inventory.data")
local files = require("moonherd.base.files")
local uv = require("luv")

local M = {}

local ANSIBLE = "moonherd.inventory.ansible"

---Ansible's top level is a map of groups. Bolt's keys that hold maps are not taken for groups.
---@param document table
---@return boolean
local function is_ansible(document)
  for key, value in pairs(document) do
    local is_group = data.is_map(value) and (value.hosts or value.children or key == "all")
    if is_group and not bolt.TOP_KEYS[key] and not data.is_reference(document) then
      return true
    end
  end
  return false
end

---@param text string
---@return boolean ini Whether its first line that says anything is a section or a host.
local function is_ini(text)
  for line in text:gmatch("[^\n]+") do
    local word = line:match("^%s*([^%s#].*)")
    if word then
      -- A key, an item, a directive or a document's start, or JSON
      return not (
        word:find("^[^%s=]+%s*:%s")
        or word:find("^[^%s=]+%s*:$")
        or word:find("^[-{%%\"']")
      )
    end
  end
  return false
end

---@async
---@param inventory moonherd.Inventory
---@param root any
function M.load_data(inventory, root)
  local document = inventory.sources:expect_map(inventory.open(root), inventory.source)
  if is_ansible(document) then
    require(ANSIBLE).load_yaml(inventory, document)
  else
    bolt.load(inventory, document)
  end
end

---@async
---@param inventory moonherd.Inventory
---@param path string
function M.load_path(inventory, path)
  if files.kind(path) == "directory" then
    return require(ANSIBLE).load_directory(inventory, path)
  end
  local text = files.read_text(path)
  if (text:find("^#!") or text:find("^\127ELF")) and uv.fs_access(path, "X") then
    return require(ANSIBLE).load_script(inventory, path)
  elseif
    path:find("%.ini$") or not (path:find("%.ya?ml$") or path:find("%.json$")) and is_ini(text)
  then
    return require(ANSIBLE).load_ini(inventory, text, path)
  end
  M.load_data(inventory, inventory.sources:decode(text, path, { ["!unsafe"] = true }))
end

return M

---Finds the group that a word is a typo for, at the same cost however many groups there are.
local groups = require("moonherd.inventory.group")
local suggest = require("moonherd.base.suggest")
local tables = require("moonherd.base.tables")

local M = {}

---Nobody types a longer name, and its variants would cost the square of its length.
local LONGEST = 255

---Two words that are one typo apart have one of these in common.
---@param word string
---@return string[] variants The word, and the word without each of its letters.
local function variants_of(word)
  local variants = { word }
  for i = 1, #word <= LONGEST and #word or 0 do
    variants[i + 1] = word:sub(1, i - 1) .. word:sub(i + 1)
  end
  return variants
end

---Whether one letter is missing, added, changed or swapped. Names that differ in their digits
---alone are told apart on purpose: `web1` is a host, not a typo for `web`.
---@param typed string
---@param name string
---@return boolean
local function is_typo(typed, name)
  return typed == name
    or #name >= 3
      and typed:gsub("%d", "") ~= name:gsub("%d", "")
      and suggest.distance(typed, name) == 1
end

---@param inventory moonherd.Inventory
---@return table<string, moonherd.TargetGroup[]> groups By each variant of their names.
local function index(inventory)
  local by_variant = {}
  for _, group in ipairs(inventory.group_list) do
    for _, variant in ipairs(variants_of(group.name:lower())) do
      tables.file_under(by_variant, variant, group)
    end
  end
  return by_variant
end

---@param inventory moonherd.Inventory
---@param word string No group's name.
---@return moonherd.TargetGroup? group One that is in use.
function M.intended_group(inventory, word)
  inventory.typo_index = inventory.typo_index or index(inventory)
  word = word:lower()
  for _, variant in ipairs(variants_of(word)) do
    for _, group in ipairs(inventory.typo_index[variant] or {}) do
      local is_in_use = groups.members(group)[1] or group.children[1] or group.parents[1]
      if is_in_use and is_typo(word, group.name:lower()) then
        return group
      end
    end
  end
end

return M

---Finds the group that a word is a slip for, at the same cost however many groups there are.
local groups = require("moonherd.inventory.group")
local suggest = require("moonherd.base.suggest")
local tables = require("moonherd.base.tables")

local M = {}

---Nobody types a longer name, and its forms would cost the square of its length.
local LONGEST = 255

---Two words that are one slip apart have one of these in common.
---@param word string
---@return string[] forms The word, and the word without each of its letters.
local function forms_of(word)
  local forms = { word }
  for i = 1, #word <= LONGEST and #word or 0 do
    forms[i + 1] = word:sub(1, i - 1) .. word:sub(i + 1)
  end
  return forms
end

---Whether one letter is missing, added, changed or swapped. Names that differ in their digits
---alone are told apart on purpose: `web1` is a host, not a slip for `web`.
---@param typed string
---@param name string
---@return boolean
local function is_slip(typed, name)
  return typed == name
    or #name >= 3
      and typed:gsub("%d", "") ~= name:gsub("%d", "")
      and suggest.distance(typed, name) == 1
end

---@param inventory moonherd.Inventory
---@return table<string, moonherd.TargetGroup[]> groups By each form of their names.
local function index(inventory)
  local by_form = {}
  for _, group in ipairs(inventory.group_list) do
    for _, form in ipairs(forms_of(group.name:lower())) do
      tables.file_under(by_form, form, group)
    end
  end
  return by_form
end

---@param inventory moonherd.Inventory
---@param word string No group's name.
---@return moonherd.TargetGroup? group One that is in use.
function M.meant(inventory, word)
  inventory.groups_by_form = inventory.groups_by_form or index(inventory)
  word = word:lower()
  for _, form in ipairs(forms_of(word)) do
    for _, group in ipairs(inventory.groups_by_form[form] or {}) do
      local is_in_use = groups.members(group)[1] or group.children[1] or group.parents[1]
      if is_in_use and is_slip(word, group.name:lower()) then
        return group
      end
    end
  end
end

return M

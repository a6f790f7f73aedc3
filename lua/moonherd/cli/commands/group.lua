---@async
---@param call moonherd.Call
local function show(call)
  local inventory = call.runtime.inventory
  local data = require("moonherd.inventory.describe").groups(inventory)
  call:show(data, {
    { "Groups", table.concat(data.groups, "\n") },
    { "Inventory source", inventory.source or "None" },
    { "Group count", data.count .. " total" },
  })
end

return {
  summary = "List groups",
  actions = {
    {
      name = "show",
      summary = "List the inventory's groups",
      uses = { "project" },
      examples = { { "List another inventory's groups", "moonherd group show -i staging.yaml" } },
      run = show,
    },
  },
}

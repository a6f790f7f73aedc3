---@async
---@param call moonherd.Call
local function show(call)
  local inventory = call.runtime.inventory
  local names = require("moonherd.base.tables").sorted_keys(inventory:load().groups)
  call:show({ count = #names, groups = names }, {
    { "Groups", table.concat(names, "\n") },
    { "Inventory source", inventory.source or "None" },
    { "Group count", #names .. " total" },
  })
end

return {
  summary = "List groups",
  actions = {
    {
      name = "show",
      summary = "List the inventory's groups",
      examples = { { "List another inventory's groups", "moonherd group show -i staging.yaml" } },
      run = show,
    },
  },
}

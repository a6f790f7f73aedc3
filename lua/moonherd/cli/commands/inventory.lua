local tables = require("moonherd.base.tables")

---@param targets moonherd.Target[]
---@return string[]
local function names_of(targets)
  return require("moonherd.core.json").array(tables.map(targets, function(target)
    return target.safe_name
  end))
end

local DETAIL = { "name", "uri", "alias", "config", "vars", "features", "facts", "plugin_hooks", "groups" }

---@async
---@param target moonherd.Target
---@return table
local function detail_of(target)
  local json, detail = require("moonherd.core.json"), {}
  for _, key in ipairs(DETAIL) do
    detail[key] = target[key == "alias" and "target_alias" or key] or json.null
  end
  detail.config = { transport = target.transport, [target.transport] = target.transport_config }
  return json.object(detail, DETAIL)
end

---@async
---@param call moonherd.Call
local function show(call)
  local json, inventory = require("moonherd.core.json"), call.runtime.inventory
  local targets = call:targets("all")
  local listed, adhoc = {}, {}
  for _, target in ipairs(targets) do
    table.insert(target.memberships[1] and listed or adhoc, target)
  end
  local shown = names_of(targets)
  local text = table.concat(shown, "\n")
  if call.flags.detail then
    shown = json.array(tables.map(targets, detail_of))
    text = not call.json and require("moonherd.core.yaml").encode(shown) or ""
  end
  call:show(
    json.object({
      adhoc = { count = #adhoc, targets = names_of(adhoc) },
      inventory = {
        count = #listed,
        targets = names_of(listed),
        file = inventory.source or json.null,
      },
      targets = shown,
      count = #targets,
    }, { "adhoc", "inventory", "targets", "count" }),
    {
      { "Targets", targets[1] and text or "None" },
      { "Inventory source", inventory.source or "None" },
      {
        "Target count",
        ("%d total, %d from inventory, %d adhoc"):format(#targets, #listed, #adhoc),
      },
    }
  )
end

return {
  summary = "List targets",
  actions = {
    {
      name = "show",
      summary = "List the targets that a pattern chooses",
      description = "Without a pattern it lists the whole inventory. It connects to nothing.",
      flags = { { name = "detail", help = "Show each target's settings, vars, facts and groups" } },
      uses = { "targets" },
      examples = {
        { "Try a pattern before using it", "moonherd inventory show -t 'web,!web[01:05]'" },
        { "See how one host is reached", "moonherd inventory show -t db1 --detail" },
      },
      run = show,
    },
  },
}

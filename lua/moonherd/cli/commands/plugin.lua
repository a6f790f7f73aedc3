local tables = require("moonherd.base.tables")

---@param call moonherd.Call
local function show(call)
  local plugins = call.runtime.plugins
  local by_hook = {}
  local sections = {}
  local loaded = {}
  for _, name in ipairs(plugins:names()) do
    local ok, plugin = pcall(plugins.get, plugins, name)
    loaded[name] = ok and plugin or nil
    if not ok then
      call.runtime.events:log("warn", ("The plugin %s is left out: %s"):format(name, plugin))
    end
  end
  for i, hook in ipairs(require("moonherd.inventory.plugins.catalog").HOOKS) do
    by_hook[hook] = tables.filter(tables.sorted_keys(loaded), function(name)
      return loaded[name][hook]
    end)
    sections[i] = { hook, table.concat(by_hook[hook], "\n") }
  end
  call:show({ plugins = by_hook, modulepath = call.runtime.modules.path }, sections)
end

return {
  summary = "List plugins",
  actions = {
    {
      name = "show",
      summary = "List the plugins, by what they can do",
      uses = { "--modulepath" },
      examples = { { "See what _plugin may name", "moonherd plugin show" } },
      run = show,
    },
  },
}

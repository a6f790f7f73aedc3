---Where plugins come from: ours, the project's `plugins/NAME.lua`, and modules.
local errors = require("moonherd.base.errors")
local files = require("moonherd.base.files")
local sensitive = require("moonherd.secrets.sensitive")
local suggest = require("moonherd.base.suggest")
local tables = require("moonherd.base.tables")

local M = {}

---A plugin written in Lua. Each hook gets the reference's keys, over those of `plugins.<name>` in
---the project's settings. It may wait and call `herd`, and it raises to fail.
---@class moonherd.Plugin
---@field secret boolean? The texts that it gives are secrets.
---@field resolve_reference (async fun(arguments: table): any)?
---@field secret_encrypt (async fun(arguments: table): string)? Gets `plaintext_value`.
---@field secret_decrypt (async fun(arguments: table): string)? Gets `encrypted_value`.
---@field secret_createkeys (async fun(arguments: table): string)? Gets `force`.

M.HOOKS = { "resolve_reference", "secret_encrypt", "secret_decrypt", "secret_createkeys" }

local BUILT_IN = tables.set({ "env_var", "exec", "pkcs7", "prompt", "terraform", "vault", "yaml" })

---@param name string
---@param plugin moonherd.Plugin
---@return moonherd.BuiltInPlugin
function M.adapt(name, plugin)
  local hooks = {}
  for _, hook in ipairs(M.HOOKS) do
    if type(plugin[hook]) == "function" then
      ---@async
      hooks[hook] = function(_, arguments)
        return plugin[hook](sensitive.reveal(arguments))
      end
    end
  end
  if next(hooks) == nil then
    errors.misuse("the plugin %s must be a table with a function such as resolve_reference", name)
  end
  return tables.merge(hooks, { secret = plugin.secret, cacheable = true })
end

---@param runtime moonherd.Runtime
---@param name string
---@return string? file That which defines the plugin.
local function locate(runtime, name)
  local module = runtime.modules:find(name)
  local candidates = { files.join(runtime.project.directory, "plugins", name .. ".lua") }
  if module then
    tables.extend(
      candidates,
      { files.join(module, "plugin.lua"), files.join(module, "bolt_plugin.json") }
    )
  end
  return name:find("^[%w_]+$") and tables.filter(candidates, files.kind)[1] or nil
end

---@param runtime moonherd.Runtime
---@return table<string, any> names
function M.names(runtime)
  local names = tables.merge(BUILT_IN, runtime.HIGHER_PLUGINS)
  for _, module in ipairs(runtime.modules:list()) do
    names[module.name] = names[module.name] or locate(runtime, module.name)
  end
  for _, file in ipairs(files.list(files.join(runtime.project.directory, "plugins"))) do
    local name = file:match("^([%w_]+)%.lua$")
    if name then
      names[name] = true
    end
  end
  return names
end

---Ours come first, since the modules of the same names need Ruby.
---@param runtime moonherd.Runtime
---@param name string
---@return moonherd.BuiltInPlugin
function M.find(runtime, name)
  local ours = BUILT_IN[name] and "moonherd.inventory.plugins." .. name
    or runtime.HIGHER_PLUGINS[name]
  if ours then
    return (require(ours))
  end
  local file = locate(runtime, name)
  if not file then
    local hint = name == "puppetdb" and " It needs PuppetDB, which moonherd does not use."
      or suggest.hint(name, M.names(runtime))
    hint = hint ~= "" and hint or " If a module has it, put that on the module path."
    errors.raise("bolt/unknown-plugin", ("Unknown plugin: '%s'.%s"):format(name, hint))
  end
  ---@cast file string
  if not file:find("%.lua$") then
    return require(runtime.MODULE_PLUGINS).load(runtime, name, file)
  end
  local chunk, why = loadfile(file, "t")
  if not chunk then
    error(errors.from(why))
  end
  local plugin = chunk()
  return M.adapt(name, type(plugin) == "table" and plugin or {})
end

return M

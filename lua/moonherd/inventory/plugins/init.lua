---Replaces references such as `{ _plugin = "env_var", var = "HOME" }` by their values.
local catalog = require("moonherd.inventory.plugins.catalog")
local data = require("moonherd.project.data")
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local json = require("moonherd.core.json")
local sensitive = require("moonherd.secrets.sensitive")
local shape = require("moonherd.project.shape")
local tables = require("moonherd.base.tables")

---@alias moonherd.Hook "resolve_reference"|"secret_encrypt"|"secret_decrypt"|"secret_createkeys"

---A plugin of ours. A hook gets the runtime, the arguments with their secrets open, and the
---reference as it was written. It raises to fail.
---@class moonherd.BuiltInPlugin
---@field options table<string, moonherd.Shape>? The arguments that it takes; by default any.
---@field secret boolean? The texts that it gives are secrets. It is `literal` too.
---@field literal boolean? What it gives is never taken for a reference.
---@field cacheable boolean?
---@field cache_key (fun(arguments: table): any)? What its answer depends on besides the arguments.
---@field resolve_reference (async fun(runtime: moonherd.Runtime, arguments: table, reference: table): any)?
---@field secret_encrypt (async fun(runtime: moonherd.Runtime, arguments: table): string)?
---@field secret_decrypt (async fun(runtime: moonherd.Runtime, arguments: table): string)?
---@field secret_createkeys (async fun(runtime: moonherd.Runtime, arguments: table): string)?

---@class moonherd.Plugins
---@field private runtime moonherd.Runtime
---@field private found table<string, moonherd.BuiltInPlugin>
---@field private answers table<table, { lock: moonherd.Limit, done: boolean?, ok: boolean, value: any }> By reference.
---@field private depths table<table, integer> For a reference that a plugin gave, how many led to it.
local Plugins = {}
Plugins.__index = Plugins

local MAX_DEPTH = 32
local PLUGIN_ERROR = "bolt/plugin-error"
local CACHE = { keys = { ttl = { scalar = "count" } } }

---@param runtime moonherd.Runtime
---@return moonherd.Plugins
function Plugins.new(runtime)
  local weak = { __mode = "k" }
  return setmetatable({
    runtime = runtime,
    found = {},
    answers = setmetatable({}, weak),
    depths = setmetatable({}, weak),
  }, Plugins)
end

---@param name string
---@param plugin moonherd.Plugin
function Plugins:register(name, plugin)
  self.found[name] = catalog.adapt(name, plugin)
end

---@param name string
---@return moonherd.BuiltInPlugin
function Plugins:get(name)
  self.found[name] = self.found[name] or catalog.find(self.runtime, name)
  return self.found[name]
end

---@return string[] names In order.
function Plugins:names()
  return tables.sorted_keys(tables.merge(catalog.names(self.runtime), self.found))
end

---@async
---@private
---@param name string
---@param given table
---@return table arguments The project's settings for the plugin, under those given.
function Plugins:arguments(name, given)
  local sources = self.runtime.inventory.sources
  local options = self:get(name).options
  local accepted = options and { keys = tables.merge(options, { _plugin = {}, _cache = {} }) }
    or { values = {} }
  local settings = (self.runtime.project.settings.plugins or {})[name] or {}
  local arguments = tables.merge(
    shape.check_map(sources, accepted, self:open(settings), name),
    shape.check_map(sources, accepted, given, name)
  )
  for key, value in pairs(arguments) do
    if tostring(key):find("^_") then
      arguments[key] = nil
    else
      arguments[key] = self:resolve(value)
    end
    -- Where a plugin of ours gets a null from another, it falls back on its default.
    if options and options[key] and next(options[key]) and arguments[key] == json.null then
      arguments[key] = nil
    end
  end
  if options then
    arguments = shape.fill_defaults(accepted, shape.check_map(sources, accepted, arguments, name))
  end
  return arguments
end

---@async
---@private
---@param name string
---@param hook moonherd.Hook
---@param given table
---@return any
function Plugins:invoke(name, hook, given)
  local runtime = self.runtime
  local plugin = self:get(name)
  if not plugin[hook] then
    errors.raise("bolt/unsupported-hook", ("Plugin %s does not support %s"):format(name, hook))
  end
  local arguments = self:arguments(name, given)
  ---@async
  local function ask()
    local value =
      plugin[hook](runtime, plugin.options and sensitive.reveal(arguments) or arguments, given)
    return value == nil and json.null or value
  end
  if hook ~= "resolve_reference" then
    return ask()
  elseif plugin.secret then
    return sensitive.wrap_each(ask(), { string = true })
  end
  local cache = given._cache
    and shape.check(runtime.inventory.sources, CACHE, given, "_cache", "_cache")
  local ttl = (cache or runtime.project.settings["plugin-cache"] or {}).ttl or 0
  if plugin.cacheable and ttl > 0 then
    local question = { name, arguments, plugin.cache_key and plugin.cache_key(arguments) }
    return require("moonherd.inventory.plugins.cache").fetch(runtime, question, ttl, ask)
  end
  return ask()
end

---Calls a hook. It runs as the user who runs moonherd, in a dry run too, and takes no slot.
---@async
---@param name string
---@param hook moonherd.Hook
---@param given table
---@return any
function Plugins:call(name, hook, given)
  local context = { runtime = self.runtime, run_as = false, has_slot = true, quiet = true }
  local ok, value = fiber.try(fiber.with, context, self.invoke, self, name, hook, given)
  if ok then
    return value
  elseif value.details.plugin or value.kind == "bolt.inventory/validation-error" then
    error(value)
  end
  local kind = value.kind
  local msg = value.msg
  if kind ~= "bolt/unknown-plugin" and kind ~= "bolt/unsupported-hook" then
    local has_own_place = kind == errors.MISTAKE or kind == "bolt/file-error" and value.details.line
    kind = PLUGIN_ERROR
    msg = ("Error executing plugin %s: %s"):format(name, has_own_place and value or msg)
  end
  local err = self.runtime.inventory.sources:error(given, "_plugin", msg, kind)
  err.details.plugin = name
  error(err)
end

---@private
---@param value any
---@param depth integer
function Plugins:mark_references(value, depth)
  if tables.is_plain(value) then
    self.depths[value] = data.is_reference(value) and depth or nil
    for _, item in pairs(value) do
      self:mark_references(item, depth)
    end
  end
end

---@async
---@private
---@param reference table
---@return any
function Plugins:answer(reference)
  local sources = self.runtime.inventory.sources
  local name = reference._plugin
  local depth = self.depths[reference] or 0
  if type(name) ~= "string" then
    sources:fail(reference, "_plugin", "_plugin must be a plugin's name, not %s.", data.kind(name))
  elseif depth >= MAX_DEPTH then
    sources:fail(reference, "_plugin", "The %s plugin keeps giving references to plugins.", name)
  end
  local value = self:call(name, "resolve_reference", reference)
  if self:get(name).literal or self:get(name).secret then
    return data.literal(value)
  end
  self:mark_references(value, depth + 1)
  return self:open(value)
end

---What a reference stands for; references within that are left for when they are needed. It is
---asked once, however many targets want it at the same time, and they share a failure too.
---@async
---@param value any
---@return any
function Plugins:open(value)
  if not data.is_reference(value) then
    return value
  end
  local answer = self.answers[value] or { lock = fiber.limit(1) }
  self.answers[value] = answer
  if not answer.done then
    local resolving = fiber.context().resolving or {}
    if resolving[value] then
      local msg = "The %s plugin needs its own value: its settings form a cycle."
      self.runtime.inventory.sources:fail(value, "_plugin", msg, value._plugin)
    end
    local _ <close> = answer.lock:acquire()
    if not answer.done then
      local context = { resolving = tables.merge(resolving, { [value] = true }) }
      answer.ok, answer.value = fiber.try(fiber.with, context, self.answer, self, value)
      answer.done = true
    end
  end
  if not answer.ok then
    error(answer.value)
  end
  return answer.value
end

---@async
---@param value any
---@return any copy With the references at every depth replaced.
function Plugins:resolve(value)
  value = self:open(value)
  if not tables.is_plain(value) then
    return value
  end
  ---@async
  return tables.convert(value, function(item)
    return self:resolve(item)
  end)
end

return Plugins

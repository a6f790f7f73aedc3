---Choosing targets, reading and changing what is known of them, and plugins.
local Runtime = require("moonherd.runtime")
local fiber = require("moonherd.fiber")
local options = require("moonherd.schema.options")
local support = require("moonherd.api.support")
local tables = require("moonherd.base.tables")

---@class moonherd.Herd
local herd = {}

---@class moonherd.Target
local Target = support.Target

local function changes()
  return require("moonherd.inventory.changes")
end

---Reading or changing a target touches no host, so `limit` does not apply.
---@async
---@param spec moonherd.TargetSpec
---@return moonherd.Target
local function one(spec)
  return Runtime.current().inventory:get_target(spec)
end

---@class moonherd.GetTargetsOpts
---@field where moonherd.Where? Such as "vars.role=db,facts.cpus>=4", or a function of the Target.

---@param verb string
---@param opts moonherd.GetTargetsOpts?
---@return async fun(list: moonherd.Target[]): moonherd.Target[] filter
local function filter_of(verb, opts)
  local where = options.check(verb, opts, { where = support.WHERE }).where
  local test = where and require("moonherd.inventory.selection.filters").where(where)
  ---@async
  return function(list)
    return require("moonherd.core.json").array(test and tables.filter(list, test) or list)
  end
end

---Gives the distinct Targets that `spec` names, in order. A pattern such as "web,&prod,!frozen"
---holds groups, names, aliases, URIs, wildcards and ranges (`web[01:40]`, `node[1-10]`). In a plan
---these are the ones to act on, within the instance's `limit`, `where` and `shard`. In a template,
---or a function that computes a resource, it is `herd.lookup_targets`. In a play's function step it
---gives the whole list too, but an action on that list is narrowed as one on `spec` would be.
---@async
---@param spec moonherd.TargetSpec
---@param opts moonherd.GetTargetsOpts?
---@return moonherd.Target[]
function herd.get_targets(spec, opts)
  local filter = filter_of("get_targets", opts)
  local inventory = Runtime.current().inventory
  if fiber.context().computing then
    return filter(inventory:lookup(spec))
  elseif inventory.cuts.is_in_step() then
    local named, given = inventory.limits:expand(spec)
    local list = filter(named)
    inventory.limits:show(list, given or tables.set(list))
    inventory.cuts:note_fetched(list, list)
    return list
  end
  local kept, whole = inventory:choose(spec)
  local list = filter(kept)
  if inventory.limits:any() then
    inventory.cuts:note_fetched(list, kept == whole and list or filter(whole))
  end
  return list
end

---As `herd.get_targets`, but from the whole inventory, whatever the instance's `limit`, `where` and
---`shard`. Use it for what goes into a file. An action on a Target outside the `limit` raises.
---@async
---@param spec moonherd.TargetSpec
---@param opts moonherd.GetTargetsOpts?
---@return moonherd.Target[]
function herd.lookup_targets(spec, opts)
  local inventory = Runtime.current().inventory
  local list = filter_of("lookup_targets", opts)(inventory:lookup(spec))
  if inventory.limits:any() then
    inventory.cuts:note_fetched(list, list)
    for _, target in ipairs(list) do
      inventory.limits:exempt(target)
    end
  end
  return list
end

---Gives the one Target that `spec` names. It raises for none or several, and in a plan for one
---outside the instance's `limit`. `where` and `shard` do not apply, so every shard can reach a load
---balancer.
---@async
---@param spec moonherd.TargetSpec
---@return moonherd.Target
function herd.get_target(spec)
  local target = one(spec)
  if target ~= spec and not fiber.context().computing then
    target.inventory.limits:expect_allowed(target)
  end
  return target
end

---Makes a target that joins `all`, or replaces what was said of the one with that name.
---@async
---@param definition string|table A URI, or a table as in an inventory's `targets`.
---@return moonherd.Target
function herd.new_target(definition)
  options.expect(
    "new_target",
    "the target",
    definition,
    options.either(options.string, options.table)
  )
  local entry = type(definition) == "string" and { uri = definition } or definition
  return changes().define(Runtime.current().inventory, entry --[[@as table]])
end

---Adds targets to a group of the inventory, whose data they get at once.
---@async
---@param spec moonherd.TargetSpec
---@param group string
function herd.add_to_group(spec, group)
  local inventory = Runtime.current().inventory
  local found =
    inventory:get_group(options.expect("add_to_group", "the group", group, options.string))
  for _, target in ipairs(inventory:lookup(spec)) do
    changes().join(found, target)
  end
end

---Takes one target out of a group and the groups within it.
---@async
---@param target moonherd.TargetSpec
---@param group string
function herd.remove_from_group(target, group)
  options.expect("remove_from_group", "the group", group, options.string)
  changes().leave(Runtime.current().inventory:get_group(group), one(target))
end

---Gives a target's vars, as `target.vars` does.
---@async
---@param target moonherd.TargetSpec
---@return table<string, any>
function herd.vars(target)
  return one(target).vars
end

---Sets one of a target's vars for the rest of the run.
---@async
---@param target moonherd.TargetSpec
---@param key string
---@param value any nil gives `herd.null`, which hides a group's value.
---@return moonherd.Target
function herd.set_var(target, key, value)
  options.expect("set_var", "the key", key, options.string)
  local found = one(target)
  changes().set_var(found, key, value == nil and require("moonherd.core.json").null or value)
  return found
end

---Merges facts deeply into a target's.
---@async
---@param target moonherd.TargetSpec
---@param facts table<string, any>
---@return moonherd.Target
function herd.add_facts(target, facts)
  local found = one(target)
  changes().add_facts(found, options.expect("add_facts", "the facts", facts, options.table))
  return found
end

---Gives a target a feature, or takes away one that it does not have from a group.
---@async
---@param target moonherd.TargetSpec
---@param feature string
---@param present boolean? By default true.
---@return moonherd.Target
function herd.set_feature(target, feature, present)
  options.expect("set_feature", "the feature", feature, options.string)
  local found = one(target)
  changes().set_feature(found, feature, present ~= false)
  return found
end

---Sets part of a target's config. If that changes how it is reached, it connects afresh.
---@async
---@param target moonherd.TargetSpec
---@param path string|string[] A key, or keys such as `{ "ssh", "user" }`. `{}` is the whole config.
---@param value any
---@return moonherd.Target
function herd.set_config(target, path, value)
  options.expect("set_config", "the key", path, options.strings)
  local found = one(target)
  local keys = tables.to_list(path)
  changes().set_config(found, keys, options.expect("set_config", "the value", value, options.any))
  return found
end

---`herd.set_var` for this target.
---@type async fun(self: moonherd.Target, key: string, value: any): moonherd.Target
Target.set_var = herd.set_var

---`herd.add_facts` for this target.
---@type async fun(self: moonherd.Target, facts: table<string, any>): moonherd.Target
Target.add_facts = herd.add_facts

---`herd.set_feature` for this target.
---@type async fun(self: moonherd.Target, feature: string, present: boolean?): moonherd.Target
Target.set_feature = herd.set_feature

---`herd.set_config` for this target.
---@type async fun(self: moonherd.Target, path: string|string[], value: any): moonherd.Target
Target.set_config = herd.set_config

---Gives a copy of the data in which each table with a `_plugin` key is replaced by its value.
---@async
---@param data any
---@return any
function herd.resolve_references(data)
  -- Answers are remembered by table, and the caller may use the same one again with other keys.
  return Runtime.current().plugins:resolve(require("moonherd.project.data").copy(data))
end

---Asks a plugin for a value, such as `{ _plugin = "vault", path = "kv/db", field = "password" }`,
---and gives it as a secret.
---@async
---@param reference table
---@return moonherd.Sensitive
function herd.secret(reference)
  local kind =
    options.kind("a table with a _plugin key", require("moonherd.project.data").is_reference)
  local value = herd.resolve_references(options.expect("secret", "the reference", reference, kind))
  local sensitive = require("moonherd.secrets.sensitive")
  return sensitive.new(sensitive.reveal(value))
end

---Adds a plugin to this instance, for the references that are resolved from now on.
---@param name string
---@param plugin moonherd.Plugin
function herd.register_plugin(name, plugin)
  options.expect("register_plugin", "the name", name, options.string)
  options.expect("register_plugin", "the plugin", plugin, options.table)
  Runtime.current().plugins:register(name, plugin)
end

return herd

---Finds the language's functions and checks their arguments.
local errors = require("moonherd.base.errors")
local members = require("moonherd.plan.puppet.members")
local sensitive = require("moonherd.secrets.sensitive")
local suggest = require("moonherd.base.suggest")
local tables = require("moonherd.base.tables")
local types = require("moonherd.schema.types")
local values = require("moonherd.plan.puppet.values")

local M = {}

---Its items are the types of its arguments: "?Type" may be left out, and "*Type" repeats.
---@class moonherd.Builtin
---@field [integer] string
---@field run function? Every one has it; most define it just below their arguments.
---@field lambda ("required"|"optional")? `run` then gets the lambda, or nil, first.
---@field secrets ("kept"|"passed")? "kept": it gets secrets opened, and its value is then a secret.
---"passed": it gets them as they are. Without this, only an argument of type "Any" may be a secret.

---@alias moonherd.Builtins table<string, moonherd.Builtin>

---@param runtime moonherd.Runtime
---@param herd moonherd.Herd The public API, which does the work of Bolt's functions.
---@return moonherd.Builtins
function M.all(runtime, herd)
  return tables.merge(
    (require("moonherd.plan.puppet.functions.iteration")),
    (require("moonherd.plan.puppet.functions.data")),
    (require("moonherd.plan.puppet.functions.text")),
    (require("moonherd.plan.puppet.functions.conversion")),
    (require("moonherd.plan.puppet.functions.stdlib")),
    require("moonherd.plan.puppet.functions.actions")(herd),
    require("moonherd.plan.puppet.functions.controller")(runtime, herd)
  )
end

local NEEDS_PUPPET = tables.set({
  "apply",
  "apply_prep",
  "epp",
  "get_resources",
  "inline_epp",
  "lookup",
  "puppetdb_command",
  "puppetdb_fact",
  "puppetdb_query",
  "resource",
  "set_resources",
  "template",
})

---@param known moonherd.Builtins
---@param name string
---@param receiver any
local function refuse(known, name, receiver)
  if members.ANY[name] and receiver ~= nil then
    errors.misuse("%s values have no member '%s'", values.kind(receiver), name)
  end
  local hint = suggest.hint(name, tables.merge(known, members.ANY))
  if NEEDS_PUPPET[name] then
    local msg = "'%s' needs Puppet, which moonherd does not use. docs/start/coming-from-bolt.md shows "
      .. "what to write instead"
    errors.raise("bolt/not-supported-error", msg:format(name))
  elseif hint == "" then
    hint = " docs/run/yaml-plans.md lists the functions; those of Puppet modules are not run."
  end
  errors.misuse("Unknown function: '%s'.%s", name, hint)
end

---@param known moonherd.Builtins
---@param name string
---@param receiver any Its first argument.
---@return moonherd.Builtin
function M.find(known, name, receiver)
  local found = known[name] or known[name:match("^stdlib::(.*)")]
  if not found then
    refuse(known, name, receiver)
  end
  return found
end

---@type table<string, moonherd.Type>
local parsed = {}

---@param name string
---@param builtin moonherd.Builtin
---@param arguments any[]
local function check(name, builtin, arguments)
  local repeats = builtin[1] and builtin[#builtin]:find("^%*")
  if #arguments > #builtin and not repeats then
    errors.misuse("'%s' takes at most %d arguments, not %d", name, #builtin, #arguments)
  end
  for i = 1, math.max(#builtin, #arguments) do
    local mark, text = builtin[math.min(i, #builtin)]:match("^([?*]?)(.*)$")
    parsed[text] = parsed[text] or types.parse(text)
    local fits = mark ~= "" -- Until it is seen to be there.
    local why
    if sensitive.is(arguments[i]) and text ~= "Any" and not builtin.secrets then
      fits = false
      why = "is sensitive; unwrap it first"
    elseif arguments[i] ~= nil then
      fits, why = parsed[text]:check(arguments[i])
    end
    if not fits then
      errors.misuse("'%s' argument %d %s", name, i, why or "is missing")
    end
  end
end

---@async
---@param known moonherd.Builtins
---@param name string
---@param arguments any[]
---@param lambda moonherd.Lambda?
---@return any
function M.call(known, name, arguments, lambda)
  local builtin = M.find(known, name, arguments[1])
  check(name, builtin, arguments)
  if (lambda and not builtin.lambda) or (not lambda and builtin.lambda == "required") then
    errors.misuse("'%s' %s lambda", name, lambda and "takes no" or "needs a")
  elseif builtin.secrets == "kept" then
    return values.from_lua(values.keeping_secrets(builtin.run, arguments))
  elseif builtin.lambda then
    return values.from_lua(builtin.run(lambda, table.unpack(arguments)))
  end
  return values.from_lua(builtin.run(table.unpack(arguments)))
end

return M

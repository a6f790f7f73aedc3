---Gives the value of a syntax tree. All of it is Lua, so an action may wait anywhere in it.
local call_at = require("moonherd.plan.call_at")
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local functions = require("moonherd.plan.puppet.functions")
local json = require("moonherd.core.json")
local members = require("moonherd.plan.puppet.members")
local operators = require("moonherd.plan.puppet.operators")
local suggest = require("moonherd.base.suggest")
local tables = require("moonherd.base.tables")
local values = require("moonherd.plan.puppet.values")

local UNDEF = values.UNDEF

---@class moonherd.Variables
---@field runtime moonherd.Runtime
---@field functions moonherd.Builtins
---@field file string
---@field named table<string, any>
---@field groups (string|false)[]? Of the latest match: `$0`, `$1` and so on.
---@field parent moonherd.Variables?

---@type table<string, async fun(node: moonherd.Expression, scope: moonherd.Variables): any>
local RULES = {}

---@async
---@param node moonherd.Expression
---@param scope moonherd.Variables
---@return any
local function evaluate(node, scope)
  node.call_at = node.call_at or call_at(scope.file, node.line)
  return node.call_at(RULES[node.kind], node, scope)
end

---@param parent moonherd.Variables
---@return moonherd.Variables
local function inner_scope(parent)
  return {
    runtime = parent.runtime,
    functions = parent.functions,
    file = parent.file,
    groups = parent.groups,
    named = {},
    parent = parent,
  }
end

function RULES.literal(node)
  return node.value
end

function RULES.default()
  return "default"
end

function RULES.regexp(node)
  node.value = node.value or values.regexp(node.text)
  return node.value
end

function RULES.type(node, scope)
  node.value = node.value or values.parse_type(scope.runtime, node.text)
  return node.value
end

function RULES.variable(node, scope)
  local group = node.name:find("^%d+$") and tonumber(node.name)
  if group and scope.groups then
    return scope.groups[group] or UNDEF
  end
  local visible = {}
  local level = scope
  while level do
    if level.named[node.name] ~= nil then
      return level.named[node.name]
    end
    visible[#visible + 1] = level.named
    level = level.parent
  end
  local hint = suggest.hint(node.name, tables.merge(table.unpack(visible)))
  if hint == "" and not node.name:find("%l") then
    hint = (" For the shell's, write ${'$'}%s or use single quotes."):format(node.name)
  end
  errors.misuse("Unknown variable: '%s'.%s", node.name, hint)
end

---@async
function RULES.array(node, scope)
  local items = json.array()
  for _, item in ipairs(node) do
    local value = evaluate(item, scope)
    tables.extend(items, item.kind == "splat" and value or { value })
  end
  return items
end

---@async
function RULES.splat(node, scope)
  local value = evaluate(node[1], scope)
  if values.kind(value) == "Array" or values.kind(value) == "Hash" then
    return values.items(value)
  end
  return json.array({ values.to_lua(value) })
end

---@async
function RULES.hash(node, scope)
  return values.hash(tables.map(node, function(entry)
    return { evaluate(entry[1], scope), evaluate(entry[2], scope) }
  end))
end

---@async
function RULES.interpolation(node, scope)
  return values.keeping_secrets(function(parts)
    return table.concat(tables.map(parts, values.text))
  end, { RULES.array(node, scope) })
end

---@async
function RULES.index(node, scope)
  local operands = RULES.array(node, scope)
  return members.index(table.remove(operands, 1), operands)
end

---@async
RULES["not"] = function(node, scope)
  return not values.truthy(evaluate(node[1], scope))
end

---@async
function RULES.binary(node, scope)
  local left = evaluate(node[1], scope)
  local operator = node.operator
  if operator == "and" then
    return values.truthy(left) and values.truthy(evaluate(node[2], scope))
  elseif operator == "or" then
    return values.truthy(left) or values.truthy(evaluate(node[2], scope))
  end
  return operators[operator](left, evaluate(node[2], scope), scope)
end

---@param target moonherd.Expression
---@param value any
---@param scope moonherd.Variables
local function assign(target, value, scope)
  if target.kind == "variable" then
    if scope.named[target.name] ~= nil or target.name:find("^%d") then
      errors.misuse("Cannot reassign variable '$%s'", target.name)
    end
    scope.named[target.name] = value
    return
  end
  local by_name = values.kind(value) == "Hash"
  if target.kind ~= "array" or not (by_name or (values.is_array(value) and #value == #target)) then
    errors.misuse("an array of variables takes a hash, or an array of as many values")
  end
  for i, inner in ipairs(target) do
    local part = value[by_name and inner.name or i]
    if part == nil then
      errors.misuse("the hash has no value for '$%s'", inner.name)
    end
    assign(inner, part, scope)
  end
end

---@async
function RULES.assign(node, scope)
  local value = evaluate(node[2], scope)
  assign(node[1], value, scope)
  return value
end

---@async
function RULES.statements(node, scope)
  local value = UNDEF
  for _, statement in ipairs(node) do
    value = evaluate(statement, scope)
  end
  return value
end

---A branch shares its surroundings' variables, but keeps the groups of its match to itself.
---@async
RULES["if"] = function(node, scope)
  scope = tables.merge(scope)
  local branch = node[values.truthy(evaluate(node[1], scope)) and 2 or 3]
  return values.from_lua(branch and evaluate(branch, scope))
end

---@async
function RULES.case(node, scope)
  scope = tables.merge(scope)
  local subject = evaluate(node.subject, scope)
  local fallback
  for _, branch in ipairs(node) do
    for _, option in ipairs(branch.options) do
      fallback = option.kind == "default" and branch or fallback
      local given = option.kind == "default" and {} or { evaluate(option, scope) }
      for _, value in ipairs(option.kind == "splat" and given[1] or given) do
        if operators.fits(subject, value, scope) then
          return evaluate(branch.body, scope)
        end
      end
    end
  end
  if not fallback and node.must_match then
    errors.misuse("no entry of the selector matches its %s; add a default", values.kind(subject))
  end
  return values.from_lua(fallback and evaluate(fallback.body, scope))
end

---@async
---@param lambda moonherd.LambdaSyntax
---@param scope moonherd.Variables Its own.
---@param arguments any[]
local function bind(lambda, scope, arguments)
  for i, parameter in ipairs(lambda.parameters) do
    local value = arguments[i]
    if value == nil and not parameter.default then
      errors.misuse("the lambda has more parameters than the %d that it is given", #arguments)
    elseif value == nil then
      value = evaluate(parameter.default, scope)
    end
    if parameter.type then
      parameter.parsed = parameter.parsed or values.parse_type(scope.runtime, parameter.type)
      local fits, why = parameter.parsed:check(value)
      if not fits then
        errors.misuse("the lambda's parameter '%s' %s", parameter.name, why)
      end
    end
    scope.named[parameter.name] = value
  end
end

---@class moonherd.Lambda
---@field arity integer
---@field call async fun(...: any): any, boolean? The second value is true after `break()`.

---@param lambda moonherd.LambdaSyntax
---@param scope moonherd.Variables
---@return moonherd.Lambda
local function close_over(lambda, scope)
  ---@async
  local function call(...)
    local own = inner_scope(scope)
    bind(lambda, own, { ... })
    if not lambda.escapes then
      return evaluate(lambda.body, own)
    end
    local ok, value = fiber.try(evaluate, lambda.body, own)
    if ok then
      return value
    elseif not value.details.escape then
      error(value)
    end
    return value.details.value, value.details.escape == "break"
  end
  return { arity = #lambda.parameters, call = call }
end

---@async
function RULES.call(node, scope)
  local arguments = RULES.array(node, scope)
  local known = node.dotted and members.NAMES[values.kind(arguments[1])]
  if known and known[node.name] and #arguments == 1 and not node.lambda then
    return members.get(arguments[1], node.name)
  end
  local lambda = node.lambda and close_over(node.lambda, scope)
  return functions.call(scope.functions, node.name, arguments, lambda)
end

---The sum of two hashes. Unlike `+`, it says by name what should have been one.
---@async
function RULES.merge(node, scope)
  local first = evaluate(node[1], scope)
  if values.kind(first) ~= "Hash" then
    errors.misuse("'%s' must be a hash, not %s", node.name, values.kind(first))
  end
  return operators["+"](first, evaluate(node[2], scope))
end

---A whole piece of source. Its variables are its own, and a mistake in it becomes a failure that a
---calling plan may catch.
---@async
function RULES.program(node, scope)
  local ok, value = fiber.try(evaluate, node[1], inner_scope(scope))
  if ok then
    return value
  elseif value.kind == errors.MISTAKE and value.details.file == scope.file then
    local details = { file = scope.file, line = value.details.line }
    error(errors.new("bolt/evaluation-error", value.msg, details))
  end
  error(value)
end

return evaluate

---The commonest functions of Puppet's stdlib module, which Bolt bundles.
local errors = require("moonherd.base.errors")
local json = require("moonherd.core.json")
local operators = require("moonherd.plan.puppet.operators")
local tables = require("moonherd.base.tables")
local values = require("moonherd.plan.puppet.values")

local UNDEF = values.UNDEF

---@type table<string, moonherd.Builtin>
local M = {}

M.range = { "Integer", "Integer", "?Integer[1]", run = values.range }

for name, first_type in pairs({ concat = "Array", merge = "Hash" }) do
  M[name] = { first_type, "*Any" }
  M[name].run = function(sum, ...)
    for _, more in ipairs({ ... }) do
      sum = operators["+"](sum, more)
    end
    return sum
  end
end

M.member = { "Array", "Any" }
function M.member.run(list, wanted)
  return operators["-"](values.flatten({ wanted }), list)[1] == nil
end

M.pick = { "*Any" }
function M.pick.run(...)
  for _, value in ipairs({ ... }) do
    if value ~= UNDEF and value ~= "" then
      return value
    end
  end
  errors.misuse("'pick' needs a value that is neither undef nor empty")
end

local unique = require("moonherd.plan.puppet.functions.iteration").unique.run --[[@as function]]

M.union = { "Array", "Array", "*Array" }
function M.union.run(...)
  return unique(nil, M.concat.run(...))
end

M.difference = { "Array", "Array", run = operators["-"] }

M.intersection = { "Array", "Array" }
function M.intersection.run(left, right)
  return unique(nil, operators["-"](left, operators["-"](left, right)))
end

M.has_key = { "Hash", "Any" }
function M.has_key.run(hash, key)
  return hash[key] ~= nil
end

M.deep_merge = { "Hash", "*Hash" }
function M.deep_merge.run(merged, ...)
  for _, hash in ipairs({ ... }) do
    local entries = tables.map(values.pairs(hash), function(entry)
      local key, value = table.unpack(entry)
      local both = values.kind(merged[key]) == "Hash" and values.kind(value) == "Hash"
      return { key, both and M.deep_merge.run(merged[key], value) or value }
    end)
    merged = operators["+"](merged, values.hash(entries))
  end
  return merged
end

for name, is_before in pairs({ prefix = true, suffix = false }) do
  M[name] = { "Array", "String" }
  M[name].run = function(list, affix)
    return json.array(tables.map(list, function(item)
      return is_before and affix .. values.text(item) or values.text(item) .. affix
    end))
  end
end

return M

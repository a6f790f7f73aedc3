---Making Results, for plans that report on targets themselves.
local options = require("moonherd.schema.options")
local results = require("moonherd.core.result")
local support = require("moonherd.api.support")
local tables = require("moonherd.base.tables")

---@class moonherd.Herd
local herd = {}

local RESULTS = options.list_of(options.kind("a Result", results.is_result))

---Makes a Result. As with a task's, it has failed if the value has an `_error`.
---@param target moonherd.Target
---@param value table? Such as `{ _error = { kind = "app/stale", msg = "Too old" } }`.
---@return moonherd.Result
function herd.result(target, value)
  options.expect("result", "the target", target, support.TARGET)
  value = tables.merge(options.expect("result", "the value", value or {}, options.table))
  local outcome = require("moonherd.executor.actions.task.outcome").of_value(value)
  return results.new(target, outcome, "action")
end

---Makes a ResultSet.
---@param list moonherd.Result[]
---@return moonherd.ResultSet
function herd.result_set(list)
  return results.set(options.expect("result_set", "the results", list, RESULTS))
end

return herd

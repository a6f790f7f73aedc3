---`--events`: each event as one line of JSON. `docs/runs.md` has the schema.
local json = require("moonherd.core.json")
local redact = require("moonherd.base.redact")
local results = require("moonherd.core.result")
local tables = require("moonherd.base.tables")

local M = {}

local Line = { __order = { "type", "time", "id", "parent" } }

---@param set moonherd.ResultSet
---@return table names By status. The Results themselves have events of their own.
local function summary_of(set)
  local names = { success = json.array(), failure = json.array() }
  for _, result in ipairs(set) do
    table.insert(names[result.status], result.target)
  end
  return names
end

---@param outcome moonherd.StepOutcome
---@return table data Without what the step's function returned, which is the plan's own affair.
local function outcome_of(outcome)
  local data = {}
  for _, key in ipairs({ "target", "status", "handled", "attempts", "error" }) do
    data[key] = rawget(outcome, key)
  end
  return data
end

---How the fields of these names are written, in whichever event.
local FIELDS = {
  parameters = redact.parameters,
  result = function(result)
    return results.is_set(result) and summary_of(result) or result
  end,
  outcomes = function(outcomes)
    return json.array(tables.map(outcomes, outcome_of))
  end,
  hosts = json.array,
  targets = function(targets)
    return targets[1] and targets or json.array()
  end,
}

---@param event moonherd.Event
---@return string
local function encode(event)
  local data = setmetatable({}, Line)
  for key, value in pairs(event) do
    data[key] = FIELDS[key] and FIELDS[key](value) or value
  end
  data.parent = data.parent or nil
  -- Nearly every event is plain data with no URL in it, and so needs no copy.
  local ok, line = pcall(json.encode, data)
  return ok and not line:find("://", 1, true) and line or json.encode(redact.data(data))
end

---@param events moonherd.Events
---@param write fun(text: string)
function M.follow(events, write)
  events:subscribe(function(event)
    write(encode(event) .. "\n")
  end)
end

return M

---`--events`: each event as one line of JSON. `docs/runs.md` has the schema.
local json = require("moonherd.core.json")
local known_secrets = require("moonherd.base.known_secrets")
local redact = require("moonherd.base.redact")
local results = require("moonherd.core.result")
local tables = require("moonherd.base.tables")

local M = {}

local CHANNELS, LONGEST_LINE = { "stdout", "stderr" }, 64 << 10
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
  if not known_secrets.any() then -- Nearly every event is plain data with no login, and needs no copy.
    local ok, line = pcall(json.encode, data)
    if ok and not (line:find("://", 1, true) and line:find("@", 1, true)) then
      return line
    end
  end
  data = redact.data(data)
  data.type = event.type
  return json.encode(data)
end

---@param step integer
---@param target moonherd.Target
---@param channel string
---@return string
local function stream_key(step, target, channel)
  return ("%d %p %s"):format(step, target, channel)
end

---@param events moonherd.Events
---@param write fun(text: string)
function M.follow(events, write)
  local function put(event)
    write(encode(event) .. "\n")
  end
  local unended = {} -- A secret may arrive in two pieces, so output waits for the end of its line.
  events:subscribe(function(event)
    if event.type == "node_output" and known_secrets.any() then
      local key = stream_key(event.step, event.target, event.channel)
      local bytes = (unended[key] and unended[key].bytes or "") .. event.bytes
      local cut = bytes:match("^.*[\r\n]()") or #bytes > LONGEST_LINE and #bytes + 1 or 1
      unended[key] = cut <= #bytes and tables.merge(event, { bytes = bytes:sub(cut) }) or nil
      if cut > 1 then
        put(tables.merge(event, { bytes = bytes:sub(1, cut - 1) }))
      end
      return
    elseif event.type == "node_result" and next(unended) then
      for _, channel in ipairs(CHANNELS) do
        local key = stream_key(event.step, event.result.target, channel)
        if unended[key] then
          put(unended[key])
          unended[key] = nil
        end
      end
    end
    put(event)
  end)
end

return M

---`--events`: each event as one line of JSON. `docs/operate/runs.md` has the schema.
local json = require("moonherd.core.json")
local known_secrets = require("moonherd.secrets.known")
local printable = require("moonherd.output.printable")
local redact = require("moonherd.secrets.redact")
local results = require("moonherd.core.result")
local tables = require("moonherd.base.tables")

local M = {}

local CHANNELS = { "stdout", "stderr" }
local LINE = { ending = "\n" }
local Line = { __order = { "type", "time", "id", "parent" }, __own_keys = true }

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
---@return moonherd.Printable
local function encode(event)
  known_secrets.declare_public(event.type)
  local data = setmetatable({}, Line)
  for key, value in pairs(event) do
    data[key] = FIELDS[key] and FIELDS[key](value) or value
  end
  data.parent = data.parent or nil
  local is_data, line = pcall(printable.json, data, LINE)
  if not is_data then -- A plan may return or log anything.
    line = printable.json(redact.data(data), LINE)
  end
  return printable.without_url_passwords(line)
end

---@param step integer
---@param target moonherd.Target
---@param channel string
---@return string
local function stream_key(step, target, channel)
  return ("%d %p %s"):format(step, target, channel)
end

---@param events moonherd.Events
---@param write fun(text: moonherd.Printable)
function M.follow(events, write)
  ---A secret may arrive in two pieces, so each stream of output has a masker.
  ---@type table<string, { masker: moonherd.Masker, first: moonherd.Event }>
  local streams = {}

  ---@param event moonherd.Event
  ---@param bytes string
  local function write_output(event, bytes)
    if bytes ~= "" then
      write(encode(tables.merge(event, { bytes = bytes })))
    end
  end

  ---@param event moonherd.NodeOutputEvent|moonherd.NodeResultEvent Or any other.
  events:subscribe(function(event)
    if event.type == "node_output" then
      local key = stream_key(event.step, event.target, event.channel)
      streams[key] = streams[key] or { masker = known_secrets.masker(), first = event }
      return write_output(event, streams[key].masker:feed(event.bytes))
    elseif event.type == "node_result" and next(streams) then
      for _, channel in ipairs(CHANNELS) do
        local key = stream_key(event.step, event.result.target, channel)
        local stream = streams[key]
        streams[key] = nil
        if stream then
          write_output(tables.merge(stream.first, { time = event.time }), stream.masker:finish())
        end
      end
    end
    write(encode(event))
  end)
end

return M

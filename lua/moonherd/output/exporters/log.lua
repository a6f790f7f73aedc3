---The log: `log` events, and a line for each plan, step and result.
local clean = require("moonherd.core.terminal").clean
local format = require("moonherd.output.format")
local redact = require("moonherd.secrets.redact")
local tables = require("moonherd.base.tables")
local text = require("moonherd.base.text")

local M = {}

M.LEVELS = { "trace", "debug", "info", "warn", "error", "fatal" }

local RANKS = {}
for rank, level in ipairs(M.LEVELS) do
  RANKS[level] = rank
end

---The events that have a line in the log, and its level.
---@type table<string, moonherd.LogLevel>
local LEVEL_OF = {
  plan_start = "info",
  plan_finish = "info",
  step_start = "info",
  step_finish = "info",
  node_start = "debug",
  node_result = "debug",
}

local MOST_NAMES = 5
local LINES = {}

---@param event moonherd.PlanStartEvent
function LINES.plan_start(event)
  return "Starting: plan " .. event.plan
end

---@param event moonherd.PlanFinishEvent
function LINES.plan_finish(event)
  return ("Finished: plan %s in %s"):format(event.plan, format.duration(event.duration))
end

---@param event moonherd.StepStartEvent
function LINES.step_start(event)
  local who = #event.targets .. " targets"
  if #event.targets <= MOST_NAMES then
    who = table.concat(tables.pluck(event.targets, "safe_name"), ", ")
  end
  return ("Starting: %s on %s"):format(event.description, who)
end

---@param event moonherd.StepFinishEvent
function LINES.step_finish(event)
  local failures = text.count(#event.result.error_set, "failure")
  return ("Finished: %s with %s in %s"):format(
    event.description,
    failures,
    format.duration(event.duration)
  )
end

---@param event moonherd.NodeStartEvent
function LINES.node_start(event)
  return ("Started on %s..."):format(event.target.safe_name)
end

---@param event moonherd.NodeResultEvent
function LINES.node_result(event)
  return tostring(event.result)
end

---@param event moonherd.Event Of a plan, a step or a target.
---@return string line As Bolt words it.
function M.describe(event)
  return LINES[event.type](event)
end

---@param threshold moonherd.LogLevel
---@param write fun(level: moonherd.LogLevel, message: string, time: number)
---@return moonherd.EventHandlers
function M.handlers(threshold, write)
  ---@type moonherd.EventHandlers
  local handlers = {}
  function handlers.log(event)
    if RANKS[event.level] >= RANKS[threshold] then
      write(event.level, tostring(event.message), event.time)
    end
  end
  for type, level in pairs(LEVEL_OF) do
    if RANKS[level] >= RANKS[threshold] then
      handlers[type] = function(event)
        write(level, M.describe(event), event.time)
      end
    end
  end
  return handlers
end

---Logs to a file that only its owner can read.
---@param events moonherd.Events
---@param path string
---@param opts { level: moonherd.LogLevel?, append: boolean? }
---@return async fun() close It raises if anything could not be written.
function M.to_file(events, path, opts)
  local file =
    require("moonherd.output.exporters.file").open(path, { append = opts.append ~= false })
  local handlers = M.handlers(opts.level or "warn", function(level, message, time)
    local second = os.date("%Y-%m-%dT%H:%M:%S", math.floor(time))
    local stamp = ("%s.%06d %-5s "):format(second, math.floor(time % 1 * 1e6), level:upper())
    file.write(clean(redact.shown(message), stamp))
  end)
  for type, handler in pairs(handlers) do
    events:subscribe(handler, { type })
  end
  return file.close
end

return M

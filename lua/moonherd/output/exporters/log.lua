---The log: `log` events, and a line for each plan, step and result.
local clean = require("moonherd.core.terminal").clean
local format = require("moonherd.output.format")
local redact = require("moonherd.secrets.redact")
local text = require("moonherd.base.text")

local M = {}

M.LEVELS = { "trace", "debug", "info", "warn", "error", "fatal" }

local RANKS = {}
for rank, level in ipairs(M.LEVELS) do
  RANKS[level] = rank
end

---The level and the text of each event that is logged.
---@type table<string, [moonherd.LogLevel, fun(event: moonherd.Event): string]>
local ENTRIES = {
  plan_start = {
    "info",
    function(event)
      return "Starting: plan " .. event.plan
    end,
  },
  plan_finish = {
    "info",
    function(event)
      return ("Finished: plan %s in %s"):format(event.plan, format.duration(event.duration))
    end,
  },
  step_start = {
    "info",
    function(event)
      local names = {}
      for i = 1, math.min(#event.targets, 5) do
        names[i] = event.targets[i].safe_name
      end
      local who = #event.targets > 5 and #event.targets .. " targets" or table.concat(names, ", ")
      return ("Starting: %s on %s"):format(event.description, who)
    end,
  },
  step_finish = {
    "info",
    function(event)
      local failures = text.count(#event.result.error_set, "failure")
      local time = format.duration(event.duration)
      return ("Finished: %s with %s in %s"):format(event.description, failures, time)
    end,
  },
  node_start = {
    "debug",
    function(event)
      return ("Started on %s..."):format(event.target.safe_name)
    end,
  },
  node_result = {
    "debug",
    function(event)
      return tostring(event.result)
    end,
  },
}

---@param event moonherd.Event Of a plan, a step or a target.
---@return string line As Bolt words it.
function M.describe(event)
  return ENTRIES[event.type][2](event)
end

---@param threshold moonherd.LogLevel
---@param write fun(level: moonherd.LogLevel, message: string, time: number)
---@return table<string, moonherd.Subscriber> handlers By event type.
function M.handlers(threshold, write)
  local handlers = {}
  function handlers.log(event)
    if RANKS[event.level] >= RANKS[threshold] then
      write(event.level, tostring(event.message), event.time)
    end
  end
  for type, entry in pairs(ENTRIES) do
    if RANKS[entry[1]] >= RANKS[threshold] then
      handlers[type] = function(event)
        write(entry[1], M.describe(event), event.time)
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

---`--stats`: counts and times of the targets' work, by action and transport.
local format = require("moonherd.output.format")
local spans = require("moonherd.output.exporters.spans")
local tables = require("moonherd.base.tables")

local M = {}

---@class moonherd.StatsGroup
---@field action string
---@field transport string
---@field failed integer
---@field skipped integer Left out by a dry run, or never started.
---@field times number[] Of the others.
---@field slowest moonherd.Span?

---@param seconds number?
---@return string
local function seconds_text(seconds)
  return seconds and ("%.3fs"):format(seconds) or "-"
end

---@param group moonherd.StatsGroup
---@return string[]
local function row_of(group)
  local times = group.times
  local total = 0
  table.sort(times)
  for _, seconds in ipairs(times) do
    total = total + seconds
  end
  return {
    group.action,
    group.transport,
    #times,
    group.failed,
    group.skipped,
    seconds_text(total),
    seconds_text(times[math.ceil(#times * 0.5)]),
    seconds_text(times[math.ceil(#times * 0.95)]),
    seconds_text(times[#times]),
    group.slowest and group.slowest.target.safe_name or "-",
  }
end

---@param group moonherd.StatsGroup
---@param span moonherd.Span
local function count(group, span)
  local result = span.result or {}
  local seconds = span.ended - span.began
  local slowest = group.slowest
  if result.skipped or result.error and result.error.kind == "moonherd/not-started" then
    group.skipped = group.skipped + 1
    return
  end
  table.insert(group.times, seconds)
  group.failed = group.failed + (span.failure and 1 or 0)
  if not slowest or seconds > slowest.ended - slowest.began then
    group.slowest = span
  end
end

---@param events moonherd.Events
---@param write fun(text: string)
function M.follow(events, write)
  local groups = {}
  spans.follow(events, function(span)
    if span.target then
      local action = span.result and span.result.action or span.kind
      local transport = span.target.transport
      local key = action .. " " .. transport
      groups[key] = groups[key]
        or { action = action, transport = transport, failed = 0, skipped = 0, times = {} }
      count(groups[key], span)
    elseif span.kind == "run" then
      -- stylua: ignore
      local rows = {
        { "ACTION", "TRANSPORT", "RAN", "FAILED", "SKIPPED", "TOTAL", "MEDIAN", "95%", "MAX", "SLOWEST" },
      }
      for i, key in ipairs(tables.sorted_keys(groups)) do
        rows[i + 1] = row_of(groups[key])
      end
      write(
        ("%sThe run took %s\n"):format(format.grid(rows), format.duration(span.ended - span.began))
      )
    end
  end)
end

return M

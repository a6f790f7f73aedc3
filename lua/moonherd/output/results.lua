---Results as text: Bolt's blocks and summary, and the same folded for a terminal.
local clean = require("moonherd.core.terminal").clean
local format = require("moonherd.output.format")
local redact = require("moonherd.base.redact")
local tables = require("moonherd.base.tables")
local text = require("moonherd.base.text")

local M = {}

---How a target fared.
---@class moonherd.Fate
---@field heading string
---@field total string How the summary says it.
---@field colour moonherd.Colour

local FINISHED = { heading = "Finished", total = "Successful", colour = "green" }
local SKIPPED = { heading = "Skipped", total = "Skipped (dry run)", colour = "cyan" }
local NOT_STARTED = { heading = "Not started", total = "Not started", colour = "yellow" }
local INTERRUPTED = { heading = "Interrupted", total = "Interrupted", colour = "yellow" }
local FAILED = { heading = "Failed", total = "Failed", colour = "red" }

---In the order shown: what needs attention is last, nearest to the prompt.
local FATES = { FINISHED, SKIPPED, NOT_STARTED, INTERRUPTED, FAILED }
local STOPPED = { ["moonherd/interrupted"] = INTERRUPTED, ["moonherd/not-started"] = NOT_STARTED }

---@param result moonherd.Result
---@return moonherd.Fate
local function fate_of(result)
  if result.ok then
    return result.skipped and SKIPPED or FINISHED
  end
  return STOPPED[result.error.kind] or FAILED
end

---@param result moonherd.Result
---@return boolean stopped Whether it was interrupted or never started.
function M.is_stopped(result)
  return not result.ok and fate_of(result) ~= FAILED
end

---@param value any
---@return string
local function indented(value)
  return clean(tostring(value), "  ")
end

local PROCESSES = tables.set({ "command", "script", "remote_exec", "job_wait", "job_output" })

---@param stream moonherd.ConsoleStream
---@param result moonherd.Result
---@return string output What it printed or returned, indented.
local function output_of(stream, result)
  if result.skipped then
    local object = redact.excerpt(tostring(result.object or ""))
    return indented(("Would run %s '%s'"):format(result.action, object))
  elseif result.action == "apply" then
    return require("moonherd.output.resources").describe(stream, result)
  elseif PROCESSES[result.action] then
    return indented(result.merged_output)
  end
  local value, message = result.value, result.message
  local rest = setmetatable(tables.merge(value), getmetatable(value))
  rest._output, rest._error = nil, nil
  if result.ok and not message and not next(rest) then
    local action = result.action:gsub("_", " "):gsub("^%l", string.upper)
    return indented(action .. " completed successfully with no result")
  end
  return (message and indented(format.value(message)) or "")
    .. (next(rest) and indented(format.value(rest)) or "")
end

---@param stream moonherd.ConsoleStream
---@param fate moonherd.Fate
---@param who string
---@param reason string?
---@param output string
---@return string
local function block(stream, fate, who, reason, output)
  local heading = stream.paint(fate.colour, ("%s on %s"):format(fate.heading, who))
  local why = reason and stream.paint(fate.colour, indented(reason):sub(1, -2)) .. "\n" or ""
  return heading .. "\n" .. why .. output
end

---@param stream moonherd.ConsoleStream
---@param result moonherd.Result
---@return string
function M.block(stream, result)
  local reason = result.error and tostring(result.error.msg)
  local output = output_of(stream, result)
  return block(stream, fate_of(result), format.line(result.target.safe_name) .. ":", reason, output)
end

---@param names string[]
---@return string
local function in_ranges(names)
  return format.line(table.concat(format.ranges(names), ", "))
end

local TRANSFERS = tables.set({ "upload", "download" })

---Our own messages often name their target, and are otherwise the same.
---@param message string
---@param target moonherd.Target
---@return string
local function anonymous(message, target)
  local settings = rawget(target, "transport_config") or {} -- Working them out might wait.
  for _, name in ipairs({ target.safe_name, settings.host }) do
    if message:find(name, 1, true) then
      local whole = "%f[%w]" .. name:gsub("%p", "%%%0") .. "(%.?)%f[^%w_.-]"
      message = message:gsub(whole, "<target>%1")
    end
  end
  return message
end

---@param result moonherd.Result
---@return string? reason Without a start that the heading says already.
local function short_reason(result)
  return result.error
    and (tostring(result.error.msg):gsub("^" .. fate_of(result).heading .. ": ", ""))
end

---The names of the targets that fared the same.
---@class moonherd.Fold
---@field [integer] string
---@field fate moonherd.Fate
---@field reason string?
---@field output string Clean and indented.
---@field first integer The position of its first Result.

---@param stream moonherd.ConsoleStream
---@param results moonherd.Result[]|moonherd.ResultSet
---@param streamed table<moonherd.Result, true> Those whose output has been shown already.
---@return moonherd.Fold[] folds The commonest first, and failures last.
function M.folds(stream, results, streamed)
  local by_fate, by_content = {}, {}
  for i, result in ipairs(results) do
    local fate, reason, target = fate_of(result), short_reason(result), result.target
    local output = streamed[result] and "" or output_of(stream, result)
    local common_reason = reason and anonymous(reason, target)
    local common_output = TRANSFERS[result.action] and anonymous(output, target) or output
    local key = fate.heading .. "\0" .. (common_reason or "") .. "\0" .. common_output
    local fold = by_content[key]
    if not fold then
      by_content[key] = { fate = fate, reason = reason, output = output, first = i }
      tables.file_under(by_fate, fate, by_content[key])
    elseif reason ~= fold.reason or output ~= fold.output then
      fold.reason, fold.output = common_reason, common_output
    end
    table.insert(by_content[key], result.target.safe_name)
  end
  local all = {}
  for _, fate in ipairs(FATES) do
    local folds = by_fate[fate] or {}
    table.sort(folds, function(a, b)
      return #a > #b or (#a == #b and a.first < b.first)
    end)
    tables.extend(all, folds)
  end
  return all
end

---One block for all targets that fared the same.
---@param stream moonherd.ConsoleStream
---@param results moonherd.Result[]|moonherd.ResultSet
---@param streamed table<moonherd.Result, true>
---@return string
function M.folded(stream, results, streamed)
  return table.concat(tables.map(M.folds(stream, results, streamed), function(fold)
    local who = in_ranges(fold) .. (fold[2] and (" (%d)"):format(#fold) or "")
    local is_bare = not fold.reason and fold.output == ""
    return block(stream, fold.fate, who .. (is_bare and "" or ":"), fold.reason, fold.output)
  end))
end

---@param stream moonherd.ConsoleStream
---@param results moonherd.Result[]|moonherd.ResultSet
---@param seconds number?
---@param folded boolean? Keep each line to the terminal's width.
---@return string
function M.summary(stream, results, seconds, folded)
  local names, lines = {}, { folded and "\n" or "" }
  for _, result in ipairs(results) do
    tables.file_under(names, fate_of(result), result.target.safe_name)
  end
  for _, fate in ipairs(FATES) do
    if names[fate] then
      local total = ("%s on %s:"):format(fate.total, text.count(#names[fate], "target"))
      local who = folded
          and format.shorten(in_ranges(names[fate]), (stream:size() or 80) - #total - 1)
        or format.line(table.concat(names[fate], ","))
      lines[#lines + 1] = stream.paint(fate.colour, total) .. " " .. who .. "\n"
    end
  end
  local ran = #results - #(names[NOT_STARTED] or {}) - #(names[SKIPPED] or {})
  local time = seconds and " in " .. format.duration(seconds) or ""
  lines[#lines + 1] = stream.paint("dim", "Ran on " .. text.count(ran, "target") .. time) .. "\n"
  return table.concat(lines)
end

return M

---Results as text: Bolt's blocks and summary, and the same folded for a terminal.
local core = require("moonherd.core.result")
local format = require("moonherd.output.format")
local known_secrets = require("moonherd.secrets.known")
local printable = require("moonherd.output.printable")
local redact = require("moonherd.secrets.redact")
local tables = require("moonherd.base.tables")
local text = require("moonherd.base.text")

local M = {}

---The heading that a Result is shown and counted under.
---@class moonherd.Category
---@field heading string
---@field total string How the summary says it.
---@field colour moonherd.Colour

local FINISHED = { heading = "Finished", total = "Successful", colour = "green" }
local SKIPPED = { heading = "Skipped", total = "Skipped (dry run)", colour = "cyan" }
local NOT_STARTED = { heading = "Not started", total = "Not started", colour = "yellow" }
local INTERRUPTED = { heading = "Interrupted", total = "Interrupted", colour = "yellow" }
local FAILED = { heading = "Failed", total = "Failed", colour = "red" }

---In the order shown: what needs attention is last, nearest to the prompt.
local CATEGORIES = { FINISHED, SKIPPED, NOT_STARTED, INTERRUPTED, FAILED }
local STOPPED = { ["moonherd/interrupted"] = INTERRUPTED, ["moonherd/not-started"] = NOT_STARTED }

---@param result moonherd.Result
---@return moonherd.Category
local function category_of(result)
  if result.ok then
    return result.skipped and SKIPPED or FINISHED
  end
  return STOPPED[result.error.kind] or FAILED
end

---@param result moonherd.Result
---@return boolean stopped Whether it was interrupted or never started.
function M.is_stopped(result)
  return not result.ok and category_of(result) ~= FAILED
end

---@param value any
---@return string
local function indented(value)
  return printable.clean(tostring(value), "  ")
end

local PROCESSES = tables.set({ "command", "script", "remote_exec", "job_wait", "job_output" })

---@param printed any
---@return string output
---@return moonherd.LongText? long
local function indented_unless_long(printed)
  if core.is_long_text(printed) then
    return "", printed
  end
  return indented(format.value(printed))
end

---@param stream moonherd.ConsoleStream
---@param result moonherd.Result
---@return string output What it printed or returned, indented.
---@return moonherd.LongText? long Output too long to read at once. It comes first.
local function output_of(stream, result)
  if result.skipped then
    local object = redact.excerpt(tostring(result.object or ""))
    return indented(("Would run %s '%s'"):format(result.action, object))
  elseif result.action == "apply" then
    return require("moonherd.output.views.resources").describe(stream, result)
  end
  local value = not PROCESSES[result.action] and core.lazy_data(result).value
  if not value or core.is_long_text(value.merged_output) then -- Also a task that was stopped.
    return indented_unless_long(core.printed(result, "merged"))
  end
  local message = value._output
  local rest = setmetatable(tables.merge(value), getmetatable(value))
  rest._output = nil
  rest._error = nil
  if result.ok and not message and not next(rest) then
    local action = result.action:gsub("_", " "):gsub("^%l", string.upper)
    return indented(action .. " completed successfully with no result")
  end
  local output, long = indented_unless_long(message or "")
  return output .. (next(rest) and indented(format.value(rest)) or ""), long
end

---@param stream moonherd.ConsoleStream
---@param who string
---@param what { category: moonherd.Category, reason: string?, long: moonherd.LongText?, output: string }
local function write_block(stream, who, what)
  local colour = what.category.colour
  local reason = what.reason
  local heading = stream.paint(colour, ("%s on %s"):format(what.category.heading, who)) .. "\n"
  local why = reason and stream.paint(colour, indented(reason):sub(1, -2)) .. "\n" or ""
  if not what.long then
    return stream:write(heading .. why .. what.output)
  end
  stream:write(heading .. why)
  stream:write(printable.lines(what.long, "  "))
  stream:write(what.output)
end

---@param stream moonherd.ConsoleStream
---@param result moonherd.Result
function M.write_block(stream, result)
  local output, long = output_of(stream, result)
  write_block(stream, format.line(result.target.safe_name) .. ":", {
    category = category_of(result),
    reason = result.error and tostring(result.error.msg),
    long = long,
    output = output,
  })
end

local TRANSFERS = tables.set({ "upload", "download" })

---Lets messages fold that differ only in the target that they name.
---@param message string
---@param target moonherd.Target
---@return string
local function without_target_name(message, target)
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
  if result.error then
    local reason = known_secrets.hide(tostring(result.error.msg))
    return (reason:gsub("^" .. category_of(result).heading .. ": ", ""))
  end
end

---@param long moonherd.LongText
---@return string
local function digest_of(long)
  local sha256 = require("moonherd.core.hash").sha256
  local digest = ""
  for piece in long:pieces() do
    digest = sha256(digest .. sha256(piece))
  end
  return digest
end

---The names of the targets that fared the same.
---@class moonherd.Fold
---@field [integer] string
---@field category moonherd.Category
---@field reason string?
---@field long moonherd.LongText? As it was printed. It comes before `output`.
---@field output string Clean and indented.
---@field first integer The position of its first Result.

---@param stream moonherd.ConsoleStream
---@param results moonherd.Result[]|moonherd.ResultSet
---@param streamed table<moonherd.Result, true> Those whose output has been shown already.
---@return moonherd.Fold[] folds The commonest first, and failures last.
function M.folds(stream, results, streamed)
  local by_category = {}
  local by_content = {}
  for i, result in ipairs(results) do
    local category = category_of(result)
    local reason = short_reason(result)
    local target = result.target
    local output = ""
    local long
    if not streamed[result] then
      output, long = output_of(stream, result)
    end
    local digest = long and #results > 1 and digest_of(long) or ""
    local common_reason = reason and without_target_name(reason, target)
    local common_output = TRANSFERS[result.action] and without_target_name(output, target) or output
    local key = table.concat({ category.heading, common_reason or "", digest, common_output }, "\0")
    local fold = by_content[key]
    if not fold then
      by_content[key] =
        { category = category, reason = reason, long = long, output = output, first = i }
      tables.file_under(by_category, category, by_content[key])
    elseif reason ~= fold.reason or output ~= fold.output then
      fold.reason = common_reason
      fold.output = common_output
    end
    table.insert(by_content[key], result.target.safe_name)
  end
  local all = {}
  for _, category in ipairs(CATEGORIES) do
    local folds = by_category[category] or {}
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
function M.write_folded(stream, results, streamed)
  for _, fold in ipairs(M.folds(stream, results, streamed)) do
    local who = format.names(fold) .. (fold[2] and (" (%d)"):format(#fold) or "")
    local is_bare = not (fold.reason or fold.long) and fold.output == ""
    write_block(stream, who .. (is_bare and "" or ":"), fold)
  end
end

---@param stream moonherd.ConsoleStream
---@param results moonherd.Result[]|moonherd.ResultSet
---@param seconds number?
---@param folded boolean? Keep each line to the terminal's width.
---@return string
function M.summary(stream, results, seconds, folded)
  local names = {}
  local lines = { folded and "\n" or "" }
  for _, result in ipairs(results) do
    tables.file_under(names, category_of(result), result.target.safe_name)
  end
  for _, category in ipairs(CATEGORIES) do
    if names[category] then
      local total = ("%s on %s:"):format(category.total, text.count(#names[category], "target"))
      local who
      if folded then
        who = format.shorten(format.names(names[category]), (stream:size() or 80) - #total - 1)
      else
        who = format.line(table.concat(names[category], ","))
      end
      lines[#lines + 1] = stream.paint(category.colour, total) .. " " .. who .. "\n"
    end
  end
  local ran = #results - #(names[NOT_STARTED] or {}) - #(names[SKIPPED] or {})
  local time = seconds and " in " .. format.duration(seconds) or ""
  lines[#lines + 1] = stream.paint("dim", "Ran on " .. text.count(ran, "target") .. time) .. "\n"
  return table.concat(lines)
end

return M

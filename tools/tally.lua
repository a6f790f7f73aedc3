local M = {}

---Counts the marks that tests/support/report.lua printed. A file that did not reach its end, or
---whose status shows a crash or a sanitizer's report, is one more failure.
---@param job tools.Job
---@return table<string, integer> counts
---@return string output Without the marks.
function M.count(job)
  local counts = { passed = 0, failed = 0, skipped = 0 }
  local running, complete
  local output = job.output:gsub("\0(%l+) ([^\n]*)\n", function(word, name)
    counts[word] = counts[word] and counts[word] + 1
    running = word == "running" and name or nil
    complete = complete or word == "complete"
    return ""
  end)
  if job.status ~= 0 or not complete then
    counts.failed = counts.failed + 1
    local how = job.timed_out and "ran out of time" or "ended with status " .. job.status
    output = ("%sThe file %s%s.\n"):format(output, how, running and " in: " .. running or "")
  end
  return counts, output
end

---@param totals table<string, integer>
---@param may_skip boolean
---@return string? why The run as a whole has failed.
function M.objection(totals, may_skip)
  if totals.failed > 0 then
    return "Some specs failed."
  elseif totals.passed == 0 then
    return "No spec ran."
  elseif totals.skipped > 0 and not may_skip then
    return "Some specs were skipped. Install what they need, or give --allow-skips."
  end
end

return M

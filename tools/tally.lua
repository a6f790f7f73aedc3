---Counts the marks that tests/support/report.lua printed. A file that did not reach its end, or
---whose status shows a crash or a sanitizer's report, is one more failure.
---@param job tools.Job
---@return table<string, integer> counts
---@return string output Without the marks.
return function(job)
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

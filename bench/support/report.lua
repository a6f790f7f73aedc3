---A workload's figures and goals, as Markdown.

local UNITS = { wall = "s", cpu = "s of CPU", memory = "MB" }
local BETTER =
  { wall = "%s× as fast as", cpu = "%s× less CPU than", memory = "%s× less memory than" }

local function digits(number)
  return (number >= 100 and "%.0f" or "%.3g"):format(number)
end

---@return number? median
---@return number? least
---@return number? most
local function figure(contender, measure)
  if not contender or contender.failure then
    return nil
  end
  local values = {}
  for i, sample in ipairs(contender.samples) do
    values[i] = sample[measure]
  end
  table.sort(values)
  return values[(#values + 1) // 2], values[1], values[#values]
end

local function row(contender, baseline)
  local wall, least, most = figure(contender, "wall")
  if not wall then
    return ("| %s | FAILED | | | | |"):format(contender.name)
  end
  local cells = {
    contender.name,
    digits(wall),
    #contender.samples > 1 and digits(least) .. " to " .. digits(most) or "one run",
    digits(figure(contender, "cpu")),
    digits(figure(contender, "memory")),
    baseline and digits(wall / baseline) .. "×" or "",
  }
  return "| " .. table.concat(cells, " | ") .. " |"
end

---With cores to spare, a run can be no shorter than the CPU time of the thread that has the loop.
local function loop_share(goal, subject)
  local loop, whole = figure(subject, "loop"), figure(subject, "cpu")
  local text = ("the loop's thread has under %.0f%% of the CPU"):format(100 * goal.loop_share)
  if not loop then
    return "- not measured: " .. text
  end
  local held = loop / whole < goal.loop_share and "held" or "MISSED"
  return ("- %s: %s (%s s of %s)"):format(held, text, digits(loop), digits(whole))
end

local function verdict(goal, by_name, first)
  local measure, subject = goal.measure or "wall", by_name[goal.of or first]
  local own, other = figure(subject, measure), figure(by_name[goal.than], measure)
  local text, reached, held
  if goal.loop_share then
    return loop_share(goal, subject)
  elseif goal.adds then
    text = ("adds under %s %s to %s"):format(digits(goal.adds), UNITS[measure], goal.than)
    reached = own and other and digits(own - other)
    held = reached and own - other < goal.adds
  elseif goal.than then
    text = BETTER[measure]:format(digits(goal.times)) .. " " .. goal.than
    reached = own and other and digits(other / own) .. "×"
    held = reached and other / own >= goal.times
  else
    text = ("under %s %s"):format(digits(goal.under), UNITS[measure])
    reached = own and digits(own)
    held = reached and own < goal.under
  end
  text = goal.of and goal.of .. ", " .. text or text
  if not reached then
    return "- not measured: " .. text
  end
  return ("- %s: %s (%s)"):format(held and "held" or "MISSED", text, reached)
end

local function comparison(workload, contenders)
  local lines = { "| | Wall s | Range | CPU s | MB | Ratio |", "|---|--:|--:|--:|--:|--:|" }
  local by_name, baseline = {}, figure(contenders[1], "wall")
  for _, contender in ipairs(contenders) do
    by_name[contender.name] = contender
    lines[#lines + 1] = row(contender, baseline)
  end
  lines[#lines + 1] = ""
  for _, goal in ipairs(workload.goals or {}) do
    lines[#lines + 1] = verdict(goal, by_name, contenders.subject)
  end
  return lines
end

return function(workload, contenders)
  local lines = (workload.table or comparison)(workload, contenders)
  for _, contender in ipairs(contenders) do
    if contender.failure then
      lines[#lines + 1] = ("\n%s failed:\n```\n%s\n```"):format(contender.name, contender.failure)
    end
  end
  return table.concat(lines, "\n") .. "\n"
end

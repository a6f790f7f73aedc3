---Makes a workload that times cases at a size of one, at a usual size and at ten times that. The
---first is the floor: what is left of the others is the work that should grow with the input.
local cases = require("bench.support.case")
local files = require("tests.support.files")

local FACTOR = 10
local GOAL = 12
---A heap that outgrows the processor's caches makes each instruction slower, even in bare Lua. So
---a row that misses the goal has its instructions counted too, to tell that from a fault of ours.
local COUNTER = "valgrind -q --tool=cachegrind --cache-sim=no --cachegrind-out-file=counts "
---With less work than this at the usual size, the ratio would show only noise.
local LEAST_SECONDS = 0.01
---Noise only adds time. So a row that misses the goal is run again, and each size's best counts.
local MOST_RUNS = 3

---`counted` is its place among the three sizes, if it runs to have its instructions counted.
local function contender(row, case, size, counted)
  return {
    name = ("%s, %s, %d%s"):format(row.name, row.way, size, counted and ", counted" or ""),
    counted = counted,
    row = row,
    case = case,
    size = size,
  }
end

local function least(ran, measure)
  local best
  for _, sample in ipairs(not ran.failure and ran.samples or {}) do
    best = math.min(best or math.huge, sample[measure])
  end
  return best
end

---Works out the row's figures. Returns its growth, or nil unless all its sizes have run.
local function figure(row)
  row.floor, row.usual, row.large = least(row[1], "cpu"), least(row[2], "cpu"), least(row[3], "cpu")
  if row.floor and row.usual and row.large then
    row.growth = (row.large - row.floor) / math.max(row.usual - row.floor, LEAST_SECONDS)
    return row.growth
  end
end

local function instruction_growth(row)
  local floor, usual, large = table.unpack(row.instructions, 1, 3)
  return floor and usual and large and (large - floor) / (usual - floor)
end

local function is_settled(it, round)
  local growth = figure(it.row) or math.huge
  if it.counted then
    return round <= MOST_RUNS or growth <= GOAL
  end
  return round > MOST_RUNS or growth <= GOAL
end

local function line(row)
  local counted = instruction_growth(row)
  local each = (row.large - row.floor) / row[3].size
  -- stylua: ignore
  return ("| %s | %s | %d | %.0f | %.0f | %.0f | %.1f | %.0f | %.1f× | %s |"):format(
    row.name, row.way, row[2].size, row.floor * 1e3, row.usual * 1e3, row.large * 1e3, each * 1e6,
    least(row[3], "memory"), row.growth, counted and ("%.1f×"):format(counted) or ""
  )
end

local function report(rows)
  local measured, judged, within_goal = {}, 0, 0
  for _, row in ipairs(rows) do
    measured[#measured + 1] = figure(row) and row or nil
  end
  table.sort(measured, function(a, b)
    return a.large - a.floor > b.large - b.floor
  end)
  local lines = {
    "| Case | Through | Size | CPU ms at 1 | At the size | At 10× | µs each | MB | Growth | In instructions |",
    "|---|---|--:|--:|--:|--:|--:|--:|--:|--:|",
  }
  for _, row in ipairs(measured) do
    lines[#lines + 1] = line(row)
    if row.way ~= "bare" then
      judged, within_goal = judged + 1, within_goal + (row.growth <= GOAL and 1 or 0)
      local is_linear = row.growth <= GOAL or (instruction_growth(row) or math.huge) <= GOAL
      row[3].failure = not is_linear and "it grows faster than its input"
    end
  end
  lines[#lines + 1] = ("\n- %s: each row grows at most %d× (%d of %d do)"):format(
    within_goal == judged and "held" or "MISSED",
    GOAL,
    within_goal,
    judged
  )
  return lines
end

return function(title, fleet, list)
  local all, rows = {}, {}
  for _, case in ipairs(list) do
    for _, way in ipairs(cases.ways(case)) do
      local row = { name = case[1], way = way, instructions = {} }
      for i, size in ipairs({ 1, case[2], case[2] * FACTOR }) do
        row[i] = contender(row, case, size)
        all[#all + 1] = row[i]
        all[#all + 1] = contender(row, case, size, i)
      end
      rows[#rows + 1] = row
    end
  end
  return {
    title = title,
    fleet = fleet,
    runs = MOST_RUNS + 1,
    contenders = function()
      return all
    end,
    is_settled = is_settled,
    before = function(bench, it)
      local wrapper = it.counted and COUNTER
      it.command, it.expected = cases.prepare(bench, it.case, it.row.way, it.size, wrapper)
    end,
    check = function(bench, run, it)
      assert(run.stdout:find(it.expected, 1, true), "it printed " .. run.stdout:sub(-300))
      if it.counted then
        local counts = files.read(bench.directory .. "/counts")
        it.row.instructions[it.counted] = tonumber(counts:match("\nsummary: (%d+)"))
      end
    end,
    table = function()
      return report(rows)
    end,
  }
end

---Makes a workload of cases that each run at a usual size and at ten times that.
local process = require("tests.support.process")

local FACTOR = 10
---Below this much work at the usual size, the ratio would show only noise.
local LEAST_SECONDS = 0.015
---Linear work grows up to twice as much once the heap outgrows the caches; quadratic, ten times.
local MOST_GROWTH = 3 * FACTOR

local PRELUDE = 'local herd, std = require("moonherd"), require("moonherd.stdlib")\n'

-- It does nothing, so that many hosts cost only the controller's own work.
local NULL_TRANSPORT = [[
return { batch = function(_, targets, _, report)
  local output = require("moonherd.core.result").output()
  report(targets[1], { exit_code = 0, output = output:append("stdout", "up on " .. targets[1].name) })
end }]]

---Each gives a shell command, and may add files, for what a case made.
local INTERFACES = {}

function INTERFACES.CLI(made)
  return "moonherd " .. made.cli
end

function INTERFACES.Lua(made, tree)
  tree["case.lua"] = PRELUDE .. "return herd.plan({ run = function()\n" .. made.lua .. "\nend })"
  return "moonherd plan run case.lua " .. (made.flags or "")
end

function INTERFACES.YAML(made, tree)
  tree["case.yaml"] = made.yaml
  return "moonherd plan run case.yaml " .. (made.flags or "")
end

function INTERFACES.module(made, tree)
  tree["case.lua"] = PRELUDE .. "print((function()\n" .. made.lua .. "\nend)())\nherd.close()"
  return "lua5.4 case.lua"
end

function INTERFACES.REPL(made, tree)
  tree.typed = made.repl or "(function()\n" .. made.lua .. "\nend)()\n"
  return "moonherd repl <typed"
end

local function contender(case, way, size)
  local interface, format = way:match("^(%a+)%+?(%a*)$")
  return {
    name = ("%s, %s, %d"):format(case[1], way, size),
    prepare = function(self, bench)
      local made = case[4](size)
      local tree = made.files or {}
      tree["transports/null.lua"] = NULL_TRANSPORT
      local command = INTERFACES[interface](made, tree)
      process.check({ "rm", "-rf", bench.directory, "/srv/wide" })
      process.check({ "install", "-d", "-o", "ops", "/srv/wide" })
      bench.directory = bench.fleet:project(tree)
      if made.first then
        process.check(made.first, { cwd = bench.directory, timeout = 600 })
      end
      self.command = command .. (format == "JSON" and " --format json" or "")
      self.expected = tostring(made.expect)
    end,
  }
end

local function figures(ran)
  local sample = not ran.failure and ran.samples and ran.samples[1]
  return sample and sample.cpu, sample and sample.memory
end

local function report(rows, floor)
  local lines = {
    "| Case | Through | Size | CPU ms | At 10× | µs each | MB | Growth |",
    "|---|---|--:|--:|--:|--:|--:|--:|",
  }
  local start_up, measured, faults = figures(floor) or 0, {}, {}
  for _, row in ipairs(rows) do
    row.small, row.large, row.memory = figures(row[1]), figures(row[2])
    measured[#measured + 1] = row.small and row.large and row or nil
  end
  table.sort(measured, function(a, b)
    return a.large > b.large
  end)
  for _, row in ipairs(measured) do
    local growth = (row.large - start_up) / math.max(row.small - start_up, LEAST_SECONDS)
    local each = (row.large - row.small) / (row.size * (FACTOR - 1))
    -- stylua: ignore
    lines[#lines + 1] = ("| %s | %s | %d | %.0f | %.0f | %.1f | %.0f | %.1f× |"):format(
      row.name, row.way, row.size, row.small * 1e3, row.large * 1e3, each * 1e6, row.memory, growth
    )
    faults[#faults + 1] = growth > MOST_GROWTH and row.name .. " through " .. row.way or nil
  end
  lines[#lines + 1] = ("\nGrowth leaves out the floor, an empty plan's %.0f ms.\n"):format(
    start_up * 1e3
  )
  lines[#lines + 1] = faults[1]
      and "- MISSED: faster than its input: " .. table.concat(faults, "; ")
    or ("- held: no case grows more than %d×"):format(MOST_GROWTH)
  return lines
end

---A case is `{ name, usual size, ways, make }`. A way is an interface, such as `YAML`, and may end
---in `+JSON`. `make(size)` gives `expect`, a text that must be printed, and what its ways need:
---`cli`, `lua` (a function's body), `yaml` or `repl`. It may give `files`, a plan's `flags`, and a
---command to run untimed, `first`.
return function(title, fleet, cases)
  local floor = contender({
    "floor",
    [4] = function()
      return { lua = "return 'empty'", expect = "empty" }
    end,
  }, "Lua", 0)
  local all, rows = { floor }, {}
  for _, case in ipairs(cases) do
    for way in case[3]:gmatch("%S+") do
      local small, large = contender(case, way, case[2]), contender(case, way, case[2] * FACTOR)
      rows[#rows + 1] = { small, large, name = case[1], way = way, size = case[2] }
      table.move({ small, large }, 1, 2, #all + 1, all)
    end
  end
  return {
    title = title,
    fleet = fleet,
    runs = 1,
    contenders = function()
      return all
    end,
    before = function(bench, chosen)
      chosen:prepare(bench)
    end,
    check = function(_, run, chosen)
      assert(run.stdout:find(chosen.expected, 1, true), "it printed " .. run.stdout:sub(-300))
    end,
    table = function()
      return report(rows, floor)
    end,
  }
end

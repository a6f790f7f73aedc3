---run.lua FILE RUNS TOOLS: measures the workloads of one file, from inside the sandbox.
local files = require("tests.support.files")
local fleets = require("tests.support.fleet")
local needs = require("tests.support.needs")
local peers = require("bench.support.peers")
local process = require("tests.support.process")
local report = require("bench.support.report")

local path, runs, tools = arg[1], tonumber(arg[2]), arg[3]

local SLOW_SECONDS, LIMIT_SECONDS = 10, 600

local function is_chosen(contender)
  for word in tools:lower():gmatch("[^,]+") do
    if contender.name:lower():find(word, 1, true) then
      return true
    end
  end
  return tools == ""
end

local function sample(workload, bench, contender)
  if workload.before then
    workload.before(bench, contender)
  end
  local figures = files.scratch() .. "/figures"
  local command = contender.command
  command = type(command) == "string" and { "sh", "-ec", command } or command
  local run = process.run(
    { files.build .. "/bench/measure", figures, table.unpack(command) },
    { cwd = bench.directory, env = contender.env, timeout = LIMIT_SECONDS }
  )
  if run.status ~= 0 then
    error(("it ended with %d:\n%s"):format(run.status, (run.stdout .. run.stderr):sub(-1000)), 0)
  end
  workload.check(bench, run, contender)
  local wall, cpu, kibibytes, loop = files.read(figures):match("(%S+) (%S+) (%S+) (%S+)")
  wall = contender.self_timed and run.stdout:sub(-64):match("(%S+)%s*$") or wall
  return {
    wall = assert(tonumber(wall)),
    cpu = tonumber(cpu),
    loop = tonumber(loop),
    memory = kibibytes * 1024 / 1e6,
  }
end

---A run is not timed while the server still closes the last one's connections.
local function settle(fleet)
  process.wait_until(function()
    return process.run({ "pgrep", "--parent", fleet.server.pid }).stdout == ""
  end, "the server to close its connections")
end

local function new_bench(workload)
  if not workload.fleet then
    return { directory = files.directory({ ["bolt-project.yaml"] = "name: spec\n" }) }
  end
  workload.fleet.config = { peers.KEY_EXCHANGE, table.unpack(workload.fleet.config or {}) }
  local fleet = fleets.start(workload.fleet)
  peers.configure_openssh(fleet)
  return { fleet = fleet, directory = fleet:project() }
end

local function still_to_run(workload, contenders, round)
  local left = {}
  for _, contender in ipairs(contenders) do
    local first = contender.samples[1]
    local is_done = contender.failure
      or first and first.wall > SLOW_SECONDS
      or workload.is_settled and workload.is_settled(contender, round)
    left[#left + 1] = not is_done and contender or nil
  end
  return left
end

local function measure(workload)
  local bench = new_bench(workload)
  local all = workload.contenders(bench)
  local contenders = { subject = all[1].name }
  for _, contender in ipairs(all) do
    if is_chosen(contender) and needs.find_program(contender.needs or "sh") then
      contender.samples = {}
      contenders[#contenders + 1] = contender
    end
  end
  for round = 1, workload.runs or runs do
    for _, contender in ipairs(still_to_run(workload, contenders, round)) do
      local ok, outcome = pcall(sample, workload, bench, contender)
      contender.samples[#contender.samples + 1] = ok and outcome or nil
      contender.failure = not ok and tostring(outcome) or nil
      if bench.fleet then
        settle(bench.fleet)
      end
    end
  end
  return contenders
end

local loaded, all_ran = dofile(path), true
for _, workload in ipairs(loaded.title and { loaded } or loaded) do
  print(("### %s\n"):format(workload.title))
  local ok, contenders = pcall(measure, workload)
  if ok then
    print(report(workload, contenders))
    for _, contender in ipairs(contenders) do
      all_ran = all_ran and not contender.failure
    end
  else
    print(needs.reason(tostring(contenders)) and "Skipped: it needs root and sshd.\n" or contenders)
    all_ran = false
  end
end
os.exit(all_ran)

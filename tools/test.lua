---./dev test: runs each spec file in a sandbox of its own, plainly and under the sanitizers.
local argparse = require("argparse")
local jobs = require("tools.jobs")
local tally = require("tools.tally")

local parser =
  argparse("./dev test", "With no arguments, runs all but #long specs, in both passes.")
parser:argument("path", "Spec files or directories, for the plain pass alone."):args("*")
parser:flag("--long", "Run the specs tagged #long too.")
parser:flag("--sanitize", "Run only the pass under ASan and UBSan, which leaves out #plain specs.")
parser:option("--filter", "Run only the specs whose full name matches this Lua pattern.")
parser:option("--jobs", "Files to run at once.", tostring(jobs.cores + 1), tonumber)
parser:option("--limit", "Seconds for one file: 240, or 3600 with --long.", nil, tonumber)
local args = parser:parse()

local PLAIN = { build = "build", label = "" }
local SANITIZED = { build = "build-sanitize", label = " (sanitized)", sanitize = true }

local function chosen_passes()
  if args.sanitize then
    return { SANITIZED }
  end
  return #args.path > 0 and { PLAIN } or { PLAIN, SANITIZED }
end

local function spec_files()
  local find = { "find", table.unpack(#args.path > 0 and args.path or { "tests" }) }
  return jobs.lines(table.move({ "-name", "*_spec.lua" }, 1, 2, #find + 1, find))
end

---A spec whose tool cannot be had is skipped.
local function provide(tool)
  return assert(io.popen("tools/provide " .. tool)):read("l") or ""
end

if args.long then
  jobs.check({ "tools/install", "long" })
end
local pwsh, dockerd = provide("pwsh"), args.long and provide("dockerd") or ""

local TOOL_OF_SPEC = { otlp = "opentelemetry-proto", editor = "lua-language-server" }

---The sandbox has no network, so what a spec needs from conda-forge is fetched out here.
local function provided_for(file)
  local tool = TOOL_OF_SPEC[file:match("([^/]*)_spec%.lua$")]
  return "PROVIDED=" .. (tool and provide(tool) or "")
end

local function job_for(pass, file)
  -- stylua: ignore
  local argv = {
    "env", "MOONHERD_SANITIZE=" .. (pass.sanitize and "1" or ""), provided_for(file),
    "MOONHERD_PWSH=" .. pwsh, "MOONHERD_DOCKERD=" .. dockerd,
    "tools/sandbox", "tools/with-build", pass.build,
    "lua5.4", "tests/support/busted.lua", "--no-auto-insulate", "--output=tests.support.report", file,
  }
  argv[#argv + 1] = not args.long and "--exclude-tags=long" or nil
  argv[#argv + 1] = pass.sanitize and "--exclude-tags=plain" or nil
  argv[#argv + 1] = args.filter and "--filter=" .. args.filter
  return { argv = argv, name = file .. pass.label, limit = args.limit or args.long and 3600 or 240 }
end

local totals = { passed = 0, failed = 0, skipped = 0 }

local function summary(counts)
  return ("%d passed, %d failed, %d skipped"):format(counts.passed, counts.failed, counts.skipped)
end

local function report(job)
  local counts, output = tally(job)
  for word, count in pairs(counts) do
    totals[word] = totals[word] + count
  end
  local mark = counts.failed > 0 and "FAIL" or "ok"
  print(("%-4s %5.1fs %s: %s"):format(mark, job.seconds, job.name, summary(counts)))
  io.stdout:write(output):flush()
end

if not os.execute("tools/sandbox true") then
  io.stderr:write(
    "The specs need Linux namespaces: run as root, and in a container as privileged.\n"
  )
  os.exit(1)
end

local queue, files = {}, spec_files()
for _, pass in ipairs(chosen_passes()) do
  jobs.check({ "tools/build", pass.build, "-DMOONHERD_SANITIZE=" .. tostring(pass == SANITIZED) })
  jobs.check({ "cmake", "--build", pass.build, "--target", "relay", "measure" })
  for _, file in ipairs(files) do
    queue[#queue + 1] = job_for(pass, file)
  end
end
jobs.run(queue, args.jobs, report)
print(summary(totals))
os.exit(totals.failed == 0 and totals.passed + totals.skipped > 0)

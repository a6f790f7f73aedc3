---Runs commands a few at a time and gathers what each prints.
local uv = require("luv")

local M = {}

---@class tools.Job
---@field argv string[]
---@field limit number? Seconds after which it is killed.
---@field output string? Both streams.
---@field status integer? 128 plus the signal, after one.
---@field seconds number?
---@field timed_out boolean?

---@param job tools.Job
---@param done fun()
local function start(job, done)
  local fds = assert(uv.pipe())
  local chunks = {}
  local began = uv.hrtime()
  local reader = assert(uv.new_pipe())
  local timer = assert(uv.new_timer())
  local awaited = 2
  local function settle(handle)
    handle:close()
    awaited = awaited - 1
    if awaited == 0 then
      timer:close()
      job.output, job.seconds = table.concat(chunks), (uv.hrtime() - began) / 1e9
      done()
    end
  end

  local child, why
  local settings = { args = { table.unpack(job.argv, 2) }, stdio = { nil, fds.write, fds.write } }
  child, why = uv.spawn(job.argv[1], settings, function(code, signal)
    job.status = signal ~= 0 and 128 + signal or code
    settle(child)
  end)
  assert(child, ("cannot run %s: %s"):format(job.argv[1], why))
  uv.fs_close(fds.write)
  reader:open(fds.read)
  reader:read_start(function(_, chunk)
    chunks[#chunks + 1] = chunk
    if not chunk then
      settle(reader)
    end
  end)
  if job.limit then
    timer:start(math.floor(job.limit * 1000), 0, function()
      job.timed_out = true
      child:kill("sigkill")
    end)
  end
end

---Runs the jobs in order, `width` at a time, and calls `finished` as each one ends.
---@generic J: tools.Job
---@param jobs J[]
---@param width integer
---@param finished fun(job: J)
function M.run(jobs, width, finished)
  local started = 0
  local function start_next()
    started = started + 1
    local job = jobs[started]
    if job then
      start(job, function()
        finished(job)
        start_next()
      end)
    end
  end
  for _ = 1, width do
    start_next()
  end
  uv.run()
end

---Runs one command and exits, with what it printed, if it fails.
---@param argv string[]
---@return string output
function M.check(argv)
  local job = { argv = argv }
  M.run({ job }, 1, function() end)
  if job.status ~= 0 then
    io.stderr:write(job.output)
    os.exit(1)
  end
  return job.output
end

---@param argv string[]
---@return string[] lines What the command printed, sorted.
function M.lines(argv)
  local lines = {}
  for line in M.check(argv):gmatch("[^\n]+") do
    lines[#lines + 1] = line
  end
  table.sort(lines)
  return lines
end

M.cores = math.tointeger(tonumber(M.check({ "nproc" })))

return M

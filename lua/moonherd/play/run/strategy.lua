---The order in which the hosts of one batch take their steps.
local Machine = require("moonherd.play.run.machine")
local Run = require("moonherd.play.run")
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local tables = require("moonherd.base.tables")

---Takes a host through its steps, without waiting for the others.
---@async
---@param run moonherd.PlayRun
---@param host moonherd.PlayHost
---@param only_added boolean? Return at the first step that was in the play from the start.
local function run_alone(run, host, only_added)
  while true do
    run:stop_if_spent()
    local step = run.machine:peek(host)
    if not step or only_added and not step.scope.added then
      return
    end
    run:step(step, { host })
  end
end

local STRATEGIES = {}

---@async
---@param run moonherd.PlayRun
function STRATEGIES.free(run)
  fiber.each(run.hosts, run.play.runtime.executor.concurrency, function(host)
    run_alone(run, host)
  end)
end

---A host only ever moves forward through the steps, so one pass over them meets it at each.
---@async
---@param run moonherd.PlayRun
function STRATEGIES.linear(run)
  local machine = run.machine
  ---@async
  local function run_added()
    local hosts = tables.filter(run.hosts, function(host)
      local step = machine:peek(host)
      return step and step.scope.added
    end)
    fiber.each(hosts, run.play.runtime.executor.concurrency, function(host)
      run_alone(run, host, true)
    end)
  end
  run_added()
  Machine.walk(run.play.root, function(step)
    local waiting = tables.filter(run.hosts, function(host)
      return machine:peek(host) == step
    end)
    run:step(step, waiting)
    run:stop_if_spent()
    if step.kind == "function" then
      run_added()
    end
  end)
end

---Returns when every host has ended. If it is cancelled, the hosts first run their `always` steps.
---@async
---@param play moonherd.Play
---@param hosts moonherd.PlayHost[]
return function(play, hosts)
  local run = Run.new(play, hosts)
  local strategy = STRATEGIES[play.spec.strategy or "linear"]
  local ok, err = xpcall(strategy, errors.capture, run)
  if not ok then
    run:stop(false)
    pcall(fiber.shield, function()
      strategy(run)
    end, Run.ALWAYS_SECONDS)
  end
  local failed = tables.set(run.machine:failed_hosts())
  for _, host in ipairs(hosts) do
    if not (failed[host] or host.cut_short) then
      host.recap.status = "ok"
    end
  end
  if not ok then
    error(err)
  end
end

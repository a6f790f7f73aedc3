---Puppet's agents, through the orchestrator. All the targets of one service make one job.
local Orchestrator = require("moonherd.transport.pcp.orchestrator")
local fiber = require("moonherd.fiber")
local settings = require("moonherd.transport.pcp.settings")
local tables = require("moonherd.base.tables")
local tasks = require("moonherd.transport.pcp.tasks")
local transports = require("moonherd.transport")

local M = {}

---@return table<string, moonherd.Orchestrator>
local function by_key()
  return {}
end

---@param runtime moonherd.Runtime
---@param target moonherd.Target
---@return moonherd.Orchestrator
local function orchestrator_of(runtime, target)
  local known = runtime:part(by_key)
  local key = settings.key(target)
  known[key] = known[key] or Orchestrator.new(runtime, settings.of(runtime, target))
  return known[key]
end

---@param target moonherd.Target
---@return string
local function node_name(target)
  return target.host or target.name
end

---A node that the orchestrator says nothing of is not reported, which fails its target.
---@async
---@param action moonherd.Action
---@param targets moonherd.Target[]
---@param job moonherd.Job
---@param report moonherd.Report
---@param runtime moonherd.Runtime
local function run_job(action, targets, job, report, runtime)
  local body = tasks.request(action, targets[1], job)
  body.scope = { nodes = tables.sorted_keys(tables.set(tables.map(targets, node_name))) }
  local nodes = orchestrator_of(runtime, targets[1]):run_task(body, job.partial)
  for _, target in ipairs(targets) do
    local node = nodes[node_name(target)]
    if node then
      report(target, tasks.outcome(action, target, node))
    end
  end
end

---@async
---@param action moonherd.Action|moonherd.TaskAction
---@param targets moonherd.Target[]
---@param job moonherd.Job
---@param report moonherd.Report
---@param runtime moonherd.Runtime
function M.batch(action, targets, job, report, runtime)
  if job.run_as and job.run_as ~= "root" then
    runtime.events:log("warn", "run_as has no effect on pcp targets, whose agent runs the work")
  end
  if not action.per_target then
    return run_job(action, targets, job, report, runtime)
  end
  ---@async
  fiber.each(targets, runtime.executor.concurrency, function(target)
    local ok, err = fiber.try(run_job, action, { target }, job, report, runtime)
    if not ok then
      report(target, { error = err })
    end
  end)
end

---@async
---@param target moonherd.Target
---@param runtime moonherd.Runtime
function M.available(target, runtime)
  local body = { nodes = { node_name(target) } }
  local items = orchestrator_of(runtime, target):request("inventory", body).items or {}
  if not (items[1] and items[1].connected == true) then
    error(transports.connect_error(target, "its agent is not connected to the orchestrator"))
  end
end

return M

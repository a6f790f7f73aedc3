---The HTTP API of Puppet Enterprise's orchestrator.
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local http = require("moonherd.io.http")
local json = require("moonherd.core.json")
local retry = require("moonherd.transport.retry")
local sensitive = require("moonherd.secrets.sensitive")
local tables = require("moonherd.base.tables")
local transports = require("moonherd.transport")

---@class moonherd.Orchestrator
---@field settings table
---@field events moonherd.Events
---@field client moonherd.HttpClient
---@field plan_jobs table<moonherd.OutermostPlan, string|false> False where it was refused.
---@field starting moonherd.Limit
local Orchestrator = {}
Orchestrator.__index = Orchestrator

local ENDED = tables.set({ "finished", "failed", "stopped" })
local PLAN_FINISHED = "puppetlabs.orchestrator/plan-already-finished"
local CONNECTIONS = 16
local STOP_SECONDS = 10
local REPLY_BYTES = 1 << 30

---@param runtime moonherd.Runtime
---@param settings table
---@return moonherd.Orchestrator
function Orchestrator.new(runtime, settings)
  local client = http.client(CONNECTIONS)
  runtime:on_close(function()
    client:close()
  end)
  return setmetatable({
    settings = settings,
    events = runtime.events,
    client = client,
    plan_jobs = setmetatable({}, { __mode = "k" }),
    starting = fiber.limit(1),
  }, Orchestrator)
end

---@param path string
---@param why string
---@return any nothing It raises.
function Orchestrator:fail(path, why)
  local msg = ("Failed to use the orchestrator at %s%s: %s"):format(self.settings.url, path, why)
  error(errors.new(transports.CONNECT_ERROR, msg, nil, "CONNECT_ERROR"))
end

---A refusal is raised as the orchestrator words it, with its HTTP `status` in the details.
---@async
---@param path string
---@param body table? Makes it a POST.
---@return table
function Orchestrator:request(path, body)
  local settings = self.settings
  local reply, why = http.request(self.client, {
    url = settings.url .. path,
    body = body and json.encode(body),
    headers = { ["X-Authentication"] = settings.token, ["Content-Type"] = "application/json" },
    cacert = settings.cacert,
    timeout = settings["read-timeout"],
    limit = REPLY_BYTES,
  })
  if not reply then
    return self:fail(path, why --[[@as string]])
  end
  local data = json.decode(reply.body == "" and "{}" or reply.body)
  if type(data) == "table" and (reply.status == 200 or body and reply.status == 202) then
    return data
  elseif type(data) == "table" and type(data.kind) == "string" and type(data.msg) == "string" then
    local details = type(data.details) == "table" and data.details or nil
    error(errors.new(data.kind, data.msg, tables.merge(details, { status = reply.status })))
  end
  return self:fail(path, ("it answered with HTTP %d, and not as its API does"):format(reply.status))
end

---@async
---@param plan moonherd.OutermostPlan
function Orchestrator:finish_plan(plan)
  local finish = plan.finish --[[@as table]]
  local result = finish.error or finish.value
  local ok, err = fiber.try(self.request, self, "command/plan_finish", {
    plan_job = self.plan_jobs[plan],
    result = result == nil and "" or result,
    status = finish.error and "failure" or "success",
  })
  if not ok then
    self.events:log("warn", "The orchestrator was not told that the plan ended: " .. err.msg)
  end
end

---Tells the orchestrator of the running plan, once, so that it files the plan's tasks together.
---@async
---@param stale string? A plan job to replace.
---@return string? plan_job
function Orchestrator:plan_job(stale)
  local plan = fiber.context().plan
  if not plan or plan.finish then
    return nil
  end
  local _ <close> = self.starting:acquire()
  if self.plan_jobs[plan] == stale then
    local params = json.object()
    for name, value in pairs(plan.parameters) do
      if not sensitive.within(value) then
        params[name] = value
      end
    end
    local ok, started = fiber.try(
      self.request,
      self,
      "command/plan_start",
      { plan_name = plan.name, params = params }
    )
    self.plan_jobs[plan] = ok and started.name or stale or false
    if ok and not stale then
      ---@async
      fiber.defer(function()
        self:finish_plan(plan)
      end, plan)
    elseif not ok and started.details.status ~= 404 then
      self.events:log("warn", "The orchestrator will not record this plan: " .. started.msg)
    end
  end
  return self.plan_jobs[plan] or nil
end

---@async
---@param body table
---@return string job Its name.
function Orchestrator:start_task(body)
  body.environment = self.settings["task-environment"]
  body.plan_job = self:plan_job()
  local path = body.plan_job and "command/plan_task" or "command/task"
  local ok, started = fiber.try(self.request, self, path, body)
  if not ok and started.kind == PLAN_FINISHED and body.plan_job then
    body.plan_job = self:plan_job(body.plan_job)
    started = self:request(path, body)
  elseif not ok then
    error(started)
  end
  local name = type(started.job) == "table" and tostring(started.job.name):match("^[%w-]+$")
  return name or self:fail(path, "its reply names no job")
end

---A poll that gets no answer is tried again, since the job goes on regardless.
---@async
---@param job string
function Orchestrator:await(job)
  local seconds = self.settings["job-poll-timeout"]
  local policy = { seconds = math.huge, pause = self.settings["job-poll-interval"] }
  local cause = ""
  ---@async
  local in_time = fiber.within(seconds, retry.run, policy, function()
    local ok, reply = fiber.try(self.request, self, "jobs/" .. job)
    cause = ok and "" or ". " .. reply.msg
    if not ok then
      error(reply)
    end
    return ENDED[reply.state]
  end)
  if not in_time then
    local msg = "The orchestrator's job %s had not ended after job-poll-timeout, %g seconds%s"
    local details = { timeout = seconds }
    error(errors.new("moonherd/timeout", msg:format(job, seconds, cause), details, "TIMEOUT"))
  end
end

---@async
---@param job string
---@return table<string, table> nodes By name.
function Orchestrator:nodes(job)
  local nodes = {}
  local count = 0
  local path = ("jobs/%s/nodes"):format(job)
  repeat
    local page = self:request(count == 0 and path or path .. "?offset=" .. count)
    local items = type(page.items) == "table" and page.items or {}
    local total = type(page.pagination) == "table" and tonumber(page.pagination.total) or 0
    for _, item in ipairs(items) do
      nodes[item.name] = item
    end
    count = count + #items
  until #items == 0 or count >= total
  return nodes
end

---Runs a task to its end. If the wait is cut short, the job is stopped.
---@async
---@param body table
---@param partial moonherd.PartialOutcome
---@return table<string, table> nodes By name.
function Orchestrator:run_task(body, partial)
  -- Shielded, because we could not stop a job without having learned its name.
  local job = fiber.shield(function()
    return self:start_task(body)
  end, STOP_SECONDS)
  local ok, err = xpcall(self.await, errors.capture, self, job)
  if not ok then
    partial.unconfirmed = not pcall(fiber.shield, function()
      self:request("command/stop", { job = job, force = true })
    end, STOP_SECONDS)
    error(err)
  end
  return self:nodes(job)
end

return Orchestrator

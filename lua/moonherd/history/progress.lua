---How far each host has come, for a run that may be killed at any moment. A host is finished only
---when nothing is known to follow for it: after a command's one action, or its batch of a play.
local tables = require("moonherd.base.tables")

---@class moonherd.RunProgress
---@field changed boolean? Since its reader last cleared this.
---@field package targets moonherd.Target[] In the order in which they were first seen.
---@field package statuses table<moonherd.Target, string>
---@field package latest table<moonherd.Target, string> By each one's last Result.
---@field package has_failed table<string, true> By name: those with a failure of their own.
---@field package own_step integer? The action that the command is about.
---@field package batches table<integer, moonherd.Target> A stack's, while they last.
---@field package plays table<integer, { batch: moonherd.Target[], failed: table }>
local Progress = {}
Progress.__index = Progress

local CUT_SHORT = tables.set({ "moonherd/interrupted", "moonherd/not-started" })

---@param result moonherd.Result|{ target: moonherd.Target, error: moonherd.Error }
---@return string status
function Progress:status_of(result)
  if not result.error then
    return "success"
  elseif CUT_SHORT[result.error.kind] then
    return "unfinished"
  end
  self.has_failed[result.target.safe_name] = true
  return "failure"
end

---@param target moonherd.Target
---@param status string
function Progress:mark(target, status)
  if not self.statuses[target] then
    table.insert(self.targets, target)
  end
  self.changed = self.changed or self.statuses[target] ~= status
  self.statuses[target] = status
end

---@param targets moonherd.Target[]
function Progress:reopen(targets)
  for _, target in ipairs(targets) do
    self:mark(target, "unfinished")
  end
end

---What each type of event means.
local ON = {}

---@param self moonherd.RunProgress
function ON.step_start(self, event)
  if not (event.play or event.quiet) then
    self.own_step = not event.parent and event.id or self.own_step
    self:reopen(event.targets)
  end
end

---@param self moonherd.RunProgress
function ON.node_result(self, event)
  local result = event.result
  self.latest[result.target] = self:status_of(result)
  if event.step == self.own_step then
    self:mark(result.target, self.latest[result.target])
  end
end

---@param self moonherd.RunProgress
function ON.step_finish(self, event)
  for _, result in ipairs(event.result.error_set) do -- Some actions publish no `node_result`.
    self.latest[result.target] = self:status_of(result)
  end
end

---@param self moonherd.RunProgress
function ON.play_start(self, event)
  self.plays[event.id] = { batch = {}, failed = {} }
  self:reopen(event.targets)
end

---@param self moonherd.RunProgress
function ON.play_step_finish(self, event)
  for _, outcome in ipairs(event.outcomes) do
    if outcome.failed and outcome.handled ~= "ignored" then
      self.plays[event.play].failed[outcome.target] = true
    end
  end
end

---@param self moonherd.RunProgress
function ON.play_batch(self, event)
  local play = self.plays[event.play]
  for _, target in ipairs(play.batch) do
    self:mark(target, play.failed[target] and "failure" or "success")
  end
  play.batch = event.targets
end

---@param self moonherd.RunProgress
function ON.play_finish(self, event)
  self.plays[event.id] = nil
  for _, result in ipairs(event.result) do
    self.latest[result.target] = self:status_of(result)
    self:mark(result.target, self.latest[result.target])
  end
end

---@param self moonherd.RunProgress
function ON.stack_batch_start(self, event)
  self.batches[event.id] = event.target
  if event.target and not self.statuses[event.target] then
    self:mark(event.target, "unfinished")
  end
end

---@param self moonherd.RunProgress
function ON.stack_step_finish(self, event)
  local target = self.batches[event.parent]
  if target and event.error then
    self.latest[target] = self:status_of({ target = target, error = event.error })
    self:mark(target, self.latest[target])
  end
end

---@param self moonherd.RunProgress
function ON.stack_finish(self, event)
  for _, target in pairs(event.error and {} or self.batches) do
    self:mark(target, "success")
  end
  self.batches = {}
end

---@param events moonherd.Events
---@return moonherd.RunProgress
function Progress.follow(events)
  local self = setmetatable(
    { targets = {}, statuses = {}, latest = {}, has_failed = {}, plays = {}, batches = {} },
    Progress
  )
  events:subscribe(function(event)
    ON[event.type](self, event)
  end, tables.sorted_keys(ON))
  return self
end

---@param intended moonherd.Target[] What the run is about. If none are known, all that it touched.
---@param is_over boolean? Nothing follows any more, so each host's last Result stands.
---@return moonherd.HostStatus[]
function Progress:hosts(intended, is_over)
  return tables.map(intended[1] and intended or self.targets, function(target)
    local status = is_over and self.latest[target] or self.statuses[target] or "unfinished"
    return { target = target.safe_name, status = status, lease = target.lease }
  end)
end

---@param hosts moonherd.HostStatus[] As the rerun file has them.
---@return moonherd.HostStatus[] hosts Those that were only stopped or never reached are "unfinished".
function Progress:refine(hosts)
  for _, host in ipairs(hosts) do
    if host.status == "failure" and not self.has_failed[host.target] then
      host.status = "unfinished"
    end
  end
  return hosts
end

return Progress

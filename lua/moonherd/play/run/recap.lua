---How a play ended, for each host.
local errors = require("moonherd.base.errors")
local json = require("moonherd.core.json")
local results = require("moonherd.core.result")
local tables = require("moonherd.base.tables")
local text = require("moonherd.base.text")

local M = {}

---What a play returns. As targets, it stands for the hosts that got through.
---@class moonherd.Recap
---@field ok boolean Whether every host got through, and no budget was spent.
---@field hosts table<string, moonherd.HostRecap> By name.
---@field names string[] In the play's order.
---@field stopped string? Why the play ended early.
---@field targets moonherd.Target[] Those whose status is "ok".
---@field result_set moonherd.ResultSet A Result for each host.
local Recap = { __name = "moonherd.Recap" }

function Recap:__data()
  local data = {
    ok = self.ok,
    stopped = self.stopped,
    hosts = json.object(tables.merge(self.hosts), self.names),
  }
  return json.object(data, { "ok", "stopped", "hosts" })
end

---@param value any
---@return boolean
function M.is(value)
  return getmetatable(value) == Recap
end

local UNFINISHED = {
  stopped = { "moonherd/interrupted", "Stopped before its last step, because %s" },
  never_started = { "moonherd/not-started", "Not started, because %s" },
}

---@param host moonherd.PlayHost
---@param play moonherd.Play
---@return moonherd.Result
local function result_of(host, play)
  local line, err = host.recap, nil
  local unfinished = UNFINISHED[line.status]
  if line.status == "failed" or line.status == "unreachable" or play.budget.charged[host] then
    err = line.error -- With count_rescued, a rescued host too is one to run again.
  elseif unfinished then
    err = errors.new(unfinished[1], unfinished[2]:format(play.stopped))
  end
  return results.new(host.target, { value = tables.merge(line), error = err }, "play", play.name)
end

---@param play moonherd.Play
---@return moonherd.Recap
function M.new(play)
  local recap =
    { ok = not play.stopped, hosts = {}, names = {}, stopped = play.stopped, targets = {} }
  for i, host in ipairs(play.hosts) do
    local line = host.recap
    recap.hosts[line.name], recap.names[i] = line, line.name
    recap.ok = recap.ok and line.status == "ok"
    recap.targets[#recap.targets + 1] = line.status == "ok" and host.target or nil
  end
  recap.result_set = results.set(tables.map(play.hosts, function(host)
    return result_of(host, play)
  end))
  return setmetatable(recap, Recap)
end

---@param name string
---@param recap moonherd.Recap
function M.raise(name, recap)
  local failed = #tables.filter(recap.names, function(host)
    return recap.hosts[host].status == "failed" or recap.hosts[host].status == "unreachable"
  end)
  local msg = recap.stopped and ("Play '%s' stopped, because %s"):format(name, recap.stopped)
    or ("Play '%s' failed on %s"):format(name, text.count(failed, "host"))
  errors.raise("moonherd/play-failure", msg, { recap = recap })
end

return M

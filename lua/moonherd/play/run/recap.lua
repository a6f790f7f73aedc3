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

---The fields that tell who the hosts are.
local HOST_FIELDS = { "hosts", "names", "targets", "result_set" }

---For each watched recap, those fields and whom to tell when one is read.
---@type table<moonherd.Recap, { fields: table, on_read: fun() }>
local watches = setmetatable({}, { __mode = "k" })

function Recap:__index(key)
  local watch = watches[self]
  if watch and watch.fields[key] then
    watch.on_read()
    return watch.fields[key]
  end
end

function Recap:__pairs()
  local all = { ok = self.ok, stopped = self.stopped }
  for _, key in ipairs(HOST_FIELDS) do
    all[key] = self[key]
  end
  return pairs(all)
end

---Acting on a recap's targets does not count as reading them.
function Recap:__targets()
  return (watches[self] and watches[self].fields or self).targets
end

---Has `on_read` called whenever, from now on, someone reads who the hosts were.
---@param recap moonherd.Recap
---@param on_read fun()
function M.watch(recap, on_read)
  local fields = {}
  for _, key in ipairs(HOST_FIELDS) do
    fields[key] = recap[key]
    recap[key] = nil
  end
  watches[recap] = { fields = fields, on_read = on_read }
end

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
  local line = host.recap
  local err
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
    recap.hosts[line.name] = line
    recap.names[i] = line.name
    if line.status == "ok" then
      table.insert(recap.targets, host.target)
    else
      recap.ok = false
    end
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

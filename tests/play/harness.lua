---Plays on hosts that need no connection, whose steps leave a trace.
local files = require("tests.support.files")
local moonherd = require("moonherd")

local M = {}

---@param names string Such as "abc", for the hosts a, b and c.
function M.new(names, config)
  local targets = {}
  for name in names:gmatch(".") do
    targets[#targets + 1] =
      { name = name, uri = "local://" .. name, vars = { rack = #targets // 3 } }
  end
  config = config or {}
  config.project, config.inventory = files.scratch(), { targets = targets }
  local self = { herd = moonherd.new(config), traces = {}, order = {} }

  ---A step such as "1!a*b": it fails on a and changes b. "?c" finds c unreachable.
  function self.step(notation, keys)
    local step = keys or {}
    step.name = notation:match("^%w+")
    step[1] = function(_, ctx)
      local host, marks = ctx.host.name, ""
      for mark, hosts in notation:gmatch("([!*?])(%a+)") do
        marks = marks .. (hosts:find(host) and mark or "")
      end
      self.traces[host] = (self.traces[host] and self.traces[host] .. " " or "")
        .. step.name
        .. marks
      self.order[#self.order + 1] = host .. step.name
      if marks:find("?", 1, true) then
        error(self.outage(ctx.host))
      elseif marks:find("!") then
        self.herd.fail_plan("step " .. step.name .. " broke")
      end
      return { changed = marks == "*" }
    end
    return step
  end

  function self.outage(target)
    local results = require("moonherd.core.result")
    local err = require("moonherd.transport").connect_error(target, "down")
    local failure = results.new(target, { error = err }, "command")
    return require("moonherd.base.errors").new(
      "bolt/run-failure",
      "down",
      { result_set = results.set({ failure }) }
    )
  end

  ---Steps from words such as "1!a 2".
  function self.steps(notations)
    local list = {}
    for notation in notations:gmatch("%S+") do
      list[#list + 1] = self.step(notation)
    end
    return list
  end

  function self.block(tasks, rescue, always)
    local function list(items)
      return type(items) == "string" and self.steps(items) or items
    end
    return { block = list(tasks), rescue = list(rescue), always = list(always) }
  end

  function self.play(spec)
    spec.targets, spec.gather_facts, spec.catch_errors = spec.targets or "all", "never", true
    self.recap = self.herd.play(spec)
    return self.recap
  end

  ---Such as "1! r w 3 | ok: ok=3 rescued=1".
  function self.story(host)
    local line, counts = self.recap.hosts[host], {}
    for _, counter in ipairs({
      "ok",
      "changed",
      "failed",
      "rescued",
      "ignored",
      "skipped",
      "unreachable",
    }) do
      counts[#counts + 1] = line[counter] > 0 and (" %s=%d"):format(counter, line[counter]) or nil
    end
    return ("%s | %s:%s"):format(self.traces[host] or "", line.status, table.concat(counts))
  end

  return self
end

return M

---One host's part in a play: its `ctx`, its notified handlers and its counters.
local errors = require("moonherd.base.errors")
local options = require("moonherd.schema.options")
local tables = require("moonherd.base.tables")

---What a step's functions get. Each `register` adds a field, which holds that step's outcome.
---@class moonherd.PlayContext
---@field host moonherd.Target The step's own host, also when it is delegated.
---@field hosts table<string, moonherd.PlayContext> Every host's `ctx`, by name.
---@field batch moonherd.Target[] The hosts of the present batch.
---@field failed_step string? In a rescue: the name of the step that failed.
---@field error moonherd.Error? In a rescue: why it did.
---@field [string] moonherd.StepOutcome
local Context = {}
Context.__index = Context

---A host's line of the recap.
---@class moonherd.HostRecap
---@field name string
---@field status "ok"|"failed"|"unreachable"|"stopped"|"never_started"
---@field ok integer Steps that succeeded or were ignored, those that changed something included.
---@field changed integer
---@field failed integer
---@field rescued integer
---@field ignored integer
---@field skipped integer
---@field unreachable integer
---@field failed_step string? The step that last failed.
---@field error moonherd.Error? Why it did.
---@field resources moonherd.ResourceOutcome[]? Those that changed, or in a dry run would.

---@class moonherd.PlayHost
---@field target moonherd.Target
---@field ctx moonherd.PlayContext
---@field recap moonherd.HostRecap
---@field notified table<table, true>
---@field roles table<table, table> For each role that has run, the use that ran it.
---@field working boolean? It is in the middle of a step.
---@field cut_short boolean? A stop has taken steps from it.
---@field asked { notify: string[], steps: table[] }? What the running function has asked for.
local Host = {}
Host.__index = Host

local NONE = {}

Host.RESERVED = tables.set({ "host", "hosts", "batch", "failed_step", "error", "notify", "add" })

---@type table<moonherd.PlayContext, moonherd.PlayHost>
local owners = setmetatable({}, { __mode = "k" })

---@param ctx moonherd.PlayContext
---@param method string
local function asked_by(ctx, method)
  return owners[ctx] and owners[ctx].asked
    or errors.misuse("call ctx:%s(...) with a colon, inside a function step of that host", method)
end

---Has a handler run at the next flush, if this step succeeds.
---@param name string
function Context:notify(name)
  table.insert(
    asked_by(self, "notify").notify,
    options.expect("ctx:notify", "the name", name, options.string)
  )
end

---Has more steps run next on this host, if this step succeeds, under the same rescue and always.
---@param steps moonherd.PlayItem[]
function Context:add(steps)
  tables.extend(
    asked_by(self, "add").steps,
    options.expect("ctx:add", "the steps", steps, options.list_of(options.any))
  )
end

---@param target moonherd.Target
---@param contexts table<string, moonherd.PlayContext>
---@return moonherd.PlayHost
function Host.new(target, contexts)
  local ctx = setmetatable({ host = target, hosts = contexts }, Context)
  -- stylua: ignore
  local recap = {
    name = target.safe_name, status = "never_started",
    ok = 0, changed = 0, failed = 0, rescued = 0, ignored = 0, skipped = 0, unreachable = 0,
  }
  local self =
    setmetatable({ target = target, ctx = ctx, recap = recap, notified = {}, roles = {} }, Host)
  contexts[target.name], owners[ctx] = ctx, self
  return self
end

---Whether the step passes this host by unseen: a handler that nothing notified, or a role that
---has run already.
---@param step moonherd.PlayStep
---@return boolean
function Host:is_spared(step)
  if step.handler and not self.notified[step.handler] then
    return true
  end
  local once = (step.flush or step).once
  local ran = once and self.roles[once.role]
  return ran ~= nil and ran ~= once
end

---Keeps what later steps need to know of this one.
---@param step moonherd.PlayStep
---@param outcome moonherd.StepOutcome
function Host:remember(step, outcome)
  if step.register then
    self.ctx[step.register] = outcome
  end
  if step.once and not outcome.skipped then
    self.roles[step.once.role] = step.once
  end
end

---@param outcome moonherd.StepOutcome
function Host:count(outcome)
  local recap, status = self.recap, outcome.status
  for _, applied in ipairs(outcome.applied or NONE) do
    if applied.status == "changed" then
      recap.resources = tables.extend(recap.resources or {}, { applied })
    end
  end
  if outcome.handled == "rescued" then
    recap.rescued = recap.rescued + 1
  elseif outcome.handled == "ignored" or status == "ok" or status == "changed" then
    recap.ok = recap.ok + 1
    recap.changed = recap.changed + (outcome.changed and 1 or 0)
    recap.ignored = recap.ignored + (outcome.handled and 1 or 0)
  else
    recap[status] = recap[status] + 1
  end
end

return Host

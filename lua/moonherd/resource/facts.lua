---What targets say about themselves, gathered once in a run.
local closer = require("moonherd.base.closer")
local commands = require("moonherd.executor.actions.command")
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local json = require("moonherd.core.json")
local results = require("moonherd.core.result")
local tables = require("moonherd.base.tables")

local M = {}

---@class moonherd.FactsState
---@field gathered table<moonherd.Target, true>
---@field in_progress table<moonherd.Target, true>
---@field ended moonherd.Condition

---@return moonherd.FactsState
local function new_state()
  return { gathered = {}, in_progress = {}, ended = fiber.condition() }
end

---@param state moonherd.FactsState
---@param script fun(kind: string): string
---@return moonherd.Action
local function action_for(state, script)
  local scripts = {}
  return {
    name = "facts",
    verb = "facts",
    description = "facts",
    in_dry_run = true,
    ---@async
    perform = function(shell, target, job)
      scripts[shell.kind] = scripts[shell.kind] or script(shell.kind)
      local outcome = commands.finish(shell:run(scripts[shell.kind], job))
      if outcome.error then
        return outcome
      end
      local facts, why = json.decode(outcome.output:stdout())
      if type(facts) ~= "table" then
        errors.raise(
          "moonherd/invalid-facts",
          ("The target's facts are unreadable: %s"):format(why)
        )
      end
      target:add_facts(facts)
      state.gathered[target] = true
      return { value = facts }
    end,
  }
end

---@async
---@param runtime moonherd.Runtime
---@param targets moonherd.Target[]
---@param opts moonherd.FactsOpts
---@param script fun(kind: string): string Gives text for that kind of shell, which prints the facts as JSON.
---@return table<string, table> facts
---@return moonherd.ResultSet failures
function M.gather(runtime, targets, opts, script)
  local state = runtime:part(new_state)
  local failures = results.set({})
  for _, target in ipairs(targets) do
    while state.in_progress[target] do
      state.ended:wait()
    end
  end
  local missing = tables.filter(targets, function(target)
    return opts.refresh or not state.gathered[target]
  end)
  if missing[1] then
    -- When every host's template asks about all its peers, one of them gathers and the rest wait.
    -- Those that wait hold slots, so the one that gathers must have a slot already.
    local shared = fiber.context().has_slot and missing or {}
    state.in_progress = tables.merge(state.in_progress, tables.set(shared))
    for _, target in ipairs(missing) do
      state.gathered[target] = nil
    end
    local _ <close> = closer(function()
      for _, target in ipairs(shared) do
        state.in_progress[target] = nil
      end
      state.ended:notify_all()
    end)
    local executor = runtime.executor
    local action = action_for(state, script)
    local context = { quiet = fiber.context().has_slot or nil } -- It is part of another step.
    failures = fiber.with(context, executor.run, executor, action, missing, opts).error_set
  end
  local by_name = {}
  for _, target in ipairs(targets) do
    by_name[target.name] = state.gathered[target] and target.facts
  end
  return by_name, failures
end

---@param runtime moonherd.Runtime
---@param targets moonherd.Target[]
---@return moonherd.Target[] gathered Those of them whose facts have been gathered.
function M.gathered(runtime, targets)
  local state = runtime:part(new_state)
  return tables.filter(targets, function(target)
    return state.gathered[target]
  end)
end

return M

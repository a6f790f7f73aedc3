local chosen_action = require("moonherd.stdlib.modules.moonherd.lib.chosen_action")
local herd = require("moonherd")

---@param target moonherd.Target
---@return moonherd.Result
local function skipped(target)
  local msg = ("Skipped %s because of a previous failure"):format(target.safe_name)
  return herd.result(target, { _error = { kind = "canary/skipped-target", msg = msg } })
end

return herd.plan({
  description = "Run a task, command or script on a few targets, and on the rest only if it works",
  parameters = chosen_action.parameters({
    canary_size = { type = "Integer[0]", default = 1, description = "How many targets go first" },
  }),
  ---@async
  run = function(params)
    local action = chosen_action.choose("canary", params)
    local rest = herd.get_targets(params.targets)
    local canaries = {}
    for i = 1, math.min(params.canary_size, #rest) do
      canaries[i] = table.remove(rest, math.random(#rest))
    end

    local first = action.run(canaries, true)
    local results = first.results
    local others = first.ok and action.run(rest, true)
    for i, target in ipairs(rest) do
      results[#results + 1] = others and others[i] or skipped(target)
    end
    local all = herd.result_set(results)
    if not all.ok then
      local msg = first.ok and ("Plan failed for %d targets."):format(#all.error_set)
        or ("%d canary target failures. %d targets skipped."):format(#first.error_set, #rest)
      local details = { action = action.verb, object = action.object, result_set = all }
      herd.fail_plan(msg, "bolt/run-failure", details)
    end
    return all
  end,
})

local herd = require("moonherd")

return herd.plan({
  description = "Gather the targets' facts, and add them to the inventory",
  parameters = { targets = { type = "TargetSpec" } },
  ---@async
  run = function(params)
    local results = herd.run_task("facts", params.targets, {}, { read_only = true })
    for _, result in ipairs(results) do
      result.target:add_facts(result.value)
    end
    return results
  end,
})

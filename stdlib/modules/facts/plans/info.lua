local herd = require("moonherd")

return herd.plan({
  description = "Name the operating system of each target that answers",
  parameters = { targets = { type = "TargetSpec" } },
  ---@async
  run = function(params)
    local opts = { read_only = true, catch_errors = true }
    local lines = herd.json.array()
    for i, result in ipairs(herd.run_task("facts", params.targets, {}, opts).ok_set) do
      local system = result.value.os
      local name = result.target.safe_name
      lines[i] = ("%s: %s %s (%s)"):format(name, system.name, system.release.full, system.family)
    end
    return lines
  end,
})

local aggregate = require("moonherd.stdlib.modules.moonherd.lib.aggregate")
local chosen_action = require("moonherd.stdlib.modules.moonherd.lib.chosen_action")
local herd = require("moonherd")

return herd.plan({
  description = "Run a task, command or script, and list the targets that gave each value",
  parameters = chosen_action.parameters(),
  ---@async
  run = function(params)
    return aggregate(params, function(names, target)
      names = names or {}
      names[#names + 1] = target.safe_name
      return names
    end)
  end,
})

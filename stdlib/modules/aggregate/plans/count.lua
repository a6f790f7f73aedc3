local aggregate = require("moonherd.stdlib.modules.moonherd.lib.aggregate")
local chosen_action = require("moonherd.stdlib.modules.moonherd.lib.chosen_action")
local herd = require("moonherd")

return herd.plan({
  description = "Run a task, command or script, and count the targets that gave each value",
  parameters = chosen_action.parameters(),
  ---@async
  run = function(params)
    return aggregate(params, function(count)
      return (count or 0) + 1
    end)
  end,
})

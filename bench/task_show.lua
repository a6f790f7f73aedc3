local files = require("tests.support.files")
local peers = require("bench.support.peers")

local MODULES, TASKS = 200, 5

local METADATA = [[{
  "description": "Does one thing to a service",
  "parameters": {
    "name": { "description": "Which", "type": "String[1]" },
    "action": { "description": "What", "type": "Enum[start, stop]", "default": "start" }
  }
}]]

return {
  title = "List 1,000 tasks in 200 modules",
  goals = { { under = 0.1 } },
  contenders = function(bench)
    for module = 1, MODULES do
      for task = 1, TASKS do
        local stem = ("%s/modules/made%d/tasks/task%d"):format(bench.directory, module, task)
        files.write(stem .. ".sh", "#!/bin/sh\n")
        files.write(stem .. ".json", METADATA)
      end
    end
    return { peers.moonherd({ "task", "show" }), peers.bolt({ "task", "show" }) }
  end,
  check = function(_, run)
    local _, listed = run.stdout:gsub("made%d+::task%d", "")
    assert(listed == MODULES * TASKS, "it listed " .. listed)
  end,
}

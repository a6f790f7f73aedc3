---Takes a file or a tree from a PowerShell target, in one job.
local receive = require("moonherd.executor.actions.transfer.receive")
local script = require("moonherd.executor.actions.transfer.powershell.script")

local FETCH = script.load("fetch")

---@async
---@param shell moonherd.PowerShell
---@param source string
---@param sink moonherd.Sink
---@param job moonherd.Job
return function(shell, source, sink, job)
  local work = { script = FETCH, data = { source = source, files_only = sink.files_only } }
  ---@async
  receive(sink, job, function(streaming)
    return shell:submit(work, streaming)
  end)
end

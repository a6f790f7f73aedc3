---Takes a file or a tree from a POSIX target, in one job.
local receive = require("moonherd.executor.actions.transfer.receive")
local script = require("moonherd.executor.actions.transfer.posix.script")

local sh = require("moonherd.scripts")["executor/actions/transfer/posix/fetch"]

local REFUSE_TREE = 'fail "it is a directory"'

---@async
---@param shell moonherd.Shell
---@param source string
---@param sink moonherd.Sink
---@param job moonherd.Job
return function(shell, source, sink, job)
  local text = script.PRELUDE
    .. script.INSPECT
    .. script.assign({ source = script.path(source) })
    .. sh.file
    .. (sink.files_only and REFUSE_TREE or script.FIRST_BYTES .. sh.tree)
  ---@async
  receive(sink, job, function(streaming)
    return shell:run(text, streaming)
  end)
end

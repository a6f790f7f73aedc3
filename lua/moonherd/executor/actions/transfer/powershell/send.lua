---Puts a file or a tree on a PowerShell target, in one job. It is made in a directory beside the
---destination, so nobody sees it half made.
local jobs = require("moonherd.executor.job")
local script = require("moonherd.executor.actions.transfer.powershell.script")
local system = require("moonherd.core.system")
local transfer = require("moonherd.executor.actions.transfer")

local SEND = script.load("send")

---@async
---@param shell moonherd.PowerShell
---@param delivery moonherd.Delivery
---@param job moonherd.Job
return function(shell, delivery, job)
  if transfer.ownership(delivery) ~= "" then
    error(transfer.failure("owner and group cannot be set on a PowerShell target", "WRITE_ERROR"))
  end
  local payload = delivery.payload
  local data = {
    destination = delivery.destination,
    name = delivery.name,
    secret = delivery.secret,
    stage = ".moonherd-" .. system.token(),
    size = payload.size,
    mode = payload.mode,
    entries = payload.entries,
  }
  local outcome = shell:submit(
    { script = SEND, data = data, stops_at_eof = true },
    jobs.plain(job, { stdin = payload.input, on_progress = job.on_progress })
  )
  transfer.check(outcome, "WRITE_ERROR")
end

---Finds the `run_as` users that a dry run cannot become, because it has not made them.
local jobs = require("moonherd.executor.job")
local text = require("moonherd.base.text")
local transports = require("moonherd.transport")

local M = {}

local ACCOUNTS = "/etc/passwd"
local NO_SUCH_USER = 1

---@async
---@param shell moonherd.Shell
---@param job moonherd.Job
---@param known table<string, boolean> Whether each user that was asked about exists.
---@return string? user
local function missing_user(shell, job, known)
  ---@cast shell moonherd.PosixShell
  local user = shell.kind == "posix" and shell:user_for(job)
  if user and known[user] == nil then
    local script = "id -u -- " .. text.shell_quote((user:gsub("^#", "")))
    local outcome = shell:run(script, jobs.plain(job, { run_as = "" }))
    known[user] = outcome.exit_code ~= NO_SUCH_USER
  end
  return user and not known[user] and user or nil
end

---@async
---@param target moonherd.Target
---@param job moonherd.Job
---@param skipped moonherd.SkippedWork? What the dry run has not done to the target.
---@return string? user The job's, if it does not exist and that work may have made it, as a package can.
function M.find(target, job, skipped)
  local runtime = target.runtime
  local becomes_another = job.run_as or target.transport_config["run-as"]
  if not (skipped and becomes_another) or transports.get(runtime, target.transport).batch then
    return nil
  elseif skipped.action or skipped.forecast and skipped.forecast:may_alter(ACCOUNTS) then
    skipped.users = skipped.users or { root = true }
    return runtime.executor:using(target, missing_user, job, skipped.users)
  end
end

return M

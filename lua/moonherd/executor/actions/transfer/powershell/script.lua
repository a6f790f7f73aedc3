---What the PowerShell transfers share.
local text = require("moonherd.base.text")
local transfer = require("moonherd.executor.actions.transfer")

local ps1 = require("moonherd.scripts")["executor/actions/transfer/powershell"]

local M = {}

---@param name "send"|"fetch" Of a .ps1 file here.
---@return string script In which whatever is thrown fails the job, with only its message.
function M.load(name)
  return ps1.prelude .. "try {\n" .. ps1[name] .. "} catch { Stop-MoonherdJob $_ }"
end

---@param outcome moonherd.Outcome
---@param said string
---@param issue_code string
function M.check(outcome, said, issue_code)
  if outcome.error then
    error(outcome.error)
  elseif outcome.exit_code ~= 0 then
    error(transfer.failure(text.trim(said), issue_code))
  end
end

return M

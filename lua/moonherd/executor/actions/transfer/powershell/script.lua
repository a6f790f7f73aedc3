---What the PowerShell transfers share.
local text = require("moonherd.base.text")
local transfer = require("moonherd.executor.actions.transfer")

local M = {}

local PRELUDE = [=[
$ErrorActionPreference = 'Stop'
$job = $Moonherd.data
$buffer = [byte[]]::new(262144)
function Copy-Bytes($From, $To, [long]$Count, $IfShort) {
  while ($Count -gt 0) {
    $read = $From.Read($buffer, 0, [Math]::Min($Count, [long]$buffer.Length))
    if ($read -eq 0) { throw $IfShort }
    $To.Write($buffer, 0, $read)
    $Count -= $read
  }
}
function Test-Link($Item) { [bool]($Item.Attributes -band [IO.FileAttributes]::ReparsePoint) }
]=]

---@param body string
---@return string script In which whatever is thrown fails the job, with only its message.
function M.guarded(body)
  return PRELUDE .. "try {\n" .. body .. "} catch { Stop-MoonherdJob $_ }"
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

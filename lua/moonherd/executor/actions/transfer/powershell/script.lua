---What the PowerShell transfers share.
local ps1 = require("moonherd.scripts")["executor/actions/transfer/powershell"]

local M = {}

---@param name "send"|"fetch" Of a .ps1 file here.
---@return string script In which whatever is thrown fails the job, with only its message.
function M.load(name)
  return ps1.prelude .. "try {\n" .. ps1[name] .. "} catch { Stop-MoonherdJob $_ }"
end

return M

---What the transfers' scripts share, and what their endings mean.
local scripts = require("moonherd.scripts")
local tables = require("moonherd.base.tables")
local text = require("moonherd.base.text")
local transfer = require("moonherd.executor.actions.transfer")

local M = {}

---A script tells which step failed by its exit code.
local ISSUE_CODES = { [81] = "MV_ERROR", [82] = "CHMOD_ERROR", [83] = "CHOWN_ERROR" }
local LONGEST_CAUSE = 1000

M.PRELUDE = scripts["executor/actions/transfer/posix"].prelude
M.INSPECT = scripts["executor/actions/transfer/posix"].inspect
M.FIRST_BYTES = scripts["transport/shell/posix"].first_bytes

---@param path string On the target.
---@return string word One that no command takes for an option, with "~" as the home directory.
function M.path(path)
  local in_home = text.in_home(path)
  if in_home then
    return '"$HOME"/' .. text.shell_quote(in_home)
  end
  return text.shell_quote(path:find("^/") and path or "./" .. path)
end

---@param words table<string, string> Already quoted.
---@return string
function M.assign(words)
  return table.concat(tables.map(tables.sorted_keys(words), function(name)
    return ("%s=%s\n"):format(name, words[name])
  end))
end

---Raises unless the script succeeded.
---@param outcome moonherd.Outcome
---@param complaints string What it printed about it.
---@param issue_code string Unless its exit code tells another.
function M.check(outcome, complaints, issue_code)
  if outcome.error then
    error(outcome.error)
  elseif outcome.exit_code ~= 0 then
    local cause = text.trim(complaints:sub(1, LONGEST_CAUSE))
    cause = cause ~= "" and cause or ("it failed with exit code %d"):format(outcome.exit_code)
    error(transfer.failure(cause, ISSUE_CODES[outcome.exit_code] or issue_code))
  end
end

return M

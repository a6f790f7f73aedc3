---What each account has said to each password in this run. Failed tries lock accounts, so a wrong
---password is sent once, however many actions want that account, in turn or at the same time.
local fiber = require("moonherd.fiber")
local sensitive = require("moonherd.secrets.sensitive")

local M = {}

---PAM is slow to refuse, so a password whose answer keeps timing out is likely to be wrong.
local UNANSWERED_MAX = 2

---@class moonherd.PasswordRecord
---@field turn moonherd.Limit
---@field verdict ("accepted"|"refused")?
---@field unanswered integer

---One use of a password. Close it when the answer has come, or will not.
---@class moonherd.PasswordTrial
---@field record moonherd.PasswordRecord
---@field turn table? Held while the password is unproven.
---@field awaited boolean?
local Trial = {}
Trial.__index = Trial

---@return table<string, moonherd.PasswordRecord>
local function new_records()
  return {}
end

---@param runtime moonherd.Runtime
---@param account string
---@param password string|moonherd.Sensitive
---@return moonherd.PasswordRecord
local function record_of(runtime, account, password)
  local records = runtime:part(new_records)
  local key = account .. "\0" .. sensitive.unwrap(password)
  records[key] = records[key] or { turn = fiber.limit(1), unanswered = 0 }
  return records[key]
end

---@param record moonherd.PasswordRecord
---@return boolean
local function is_wrong(record)
  return record.verdict == "refused" or not record.verdict and record.unanswered >= UNANSWERED_MAX
end

---Call this before sending the password. Until it has been accepted once, callers take turns.
---@async
---@param runtime moonherd.Runtime
---@param account string Who checks the password, for which user, and where.
---@param password string|moonherd.Sensitive
---@return moonherd.PasswordTrial? trial nil if it is known to be wrong.
function M.try(runtime, account, password)
  local record = record_of(runtime, account, password)
  local trial = setmetatable({ record = record }, Trial)
  trial.turn = not record.verdict and record.turn:acquire() or nil
  if record.verdict or is_wrong(record) then
    trial:close()
  end
  return not is_wrong(record) and trial or nil
end

---Notes that the password has gone out, so that it counts even if we give up waiting.
function Trial:sent()
  self.awaited = true
end

---@param accepted boolean? nil if the answer says nothing about the password.
function Trial:answered(accepted)
  self.awaited = false
  if accepted ~= nil then
    self.record.verdict = accepted and "accepted" or "refused"
  end
  self:close()
end

function Trial:close()
  local _ <close> = self.turn
  self.turn = nil
  if self.awaited then
    self.awaited = false
    self.record.unanswered = self.record.unanswered + 1
  end
end

Trial.__close = Trial.close

return M

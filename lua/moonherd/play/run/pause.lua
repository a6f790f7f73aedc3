---What happens between two batches.
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local text = require("moonherd.base.text")

local M = {}

local ANSWERS = { y = true, yes = true, n = false, no = false }

---Refuses a play that would ask with no terminal, before its first batch changes anything.
---@param play moonherd.Play
---@param batch_count integer
function M.check(play, batch_count)
  local asks = play.spec.between_batches == "ask" and batch_count > 1 and not play.runtime:is_noop()
  if asks and not require("moonherd.io.terminal").can_ask() then
    local msg = "Play '%s' asks between batches, and there is no terminal"
    errors.raise("bolt/no-tty-error", msg:format(play.name))
  end
end

---@async
---@param events moonherd.Events
---@param info moonherd.BatchInfo
---@return boolean
local function ask(events, info)
  local question = ("Batch %d of %d is done. Go on with %s? (yes/no)"):format(
    info.number,
    info.count,
    text.count(#info.next, "host")
  )
  local answer
  repeat
    answer = ANSWERS[text.trim(require("moonherd.io.terminal").ask(events, question)):lower()]
  until answer ~= nil
  return answer
end

---@async
---@param play moonherd.Play
---@param info moonherd.BatchInfo
---@return boolean go_on
function M.take(play, info)
  local between = play.spec.between_batches
  local runtime = play.runtime
  if type(between) == "function" then
    play.note_hosts_read()
    return between(info) ~= false
  elseif not between or runtime:is_noop() then
    return true
  elseif between == "ask" then
    return ask(runtime.events, info)
  end
  runtime.events:publish({ type = "play_soak", seconds = between })
  fiber.sleep(between --[[@as number]])
  return true
end

return M

---The questions that one login puts to the person at the terminal. Logins take turns.
local device = require("moonherd.core.terminal")
local fiber = require("moonherd.fiber")
local terminal = require("moonherd.io.terminal")

local STDIN = 0
local STDERR = 2
---So that one host cannot hold up a run that nobody is watching.
local ANSWER_SECONDS = 60

---@class moonherd.SshPromptState
---@field turn moonherd.Limit
---@field accepted table<string, string> By question, the reusable answers that have led to a login.
---@field declined boolean? A question was left unanswered, so no more are asked.

---@return moonherd.SshPromptState
local function new_state()
  return { turn = fiber.limit(1), accepted = {} }
end

---@class moonherd.SshPrompter
---@field runtime moonherd.Runtime
---@field shared moonherd.SshPromptState
---@field given table<string, string> The reusable answers of this login.
---@field turn table? Held from the first question on, so that no other login uses a wrong PIN.
local Prompter = {}
Prompter.__index = Prompter

---@param route moonherd.SshRoute
---@return moonherd.SshPrompter? prompter nil where nobody may be asked.
function Prompter.open(route)
  if route.options.batchmode or not (device.size(STDIN) or device.size(STDERR)) then
    return nil
  end
  local runtime = route.runtime
  return setmetatable({ runtime = runtime, shared = runtime:part(new_state), given = {} }, Prompter)
end

---@async
---@param question string
---@param reusable boolean? The answer is no one-time code, so it may serve again in this run.
---@return string? answer
function Prompter:ask(question, reusable)
  local shared = self.shared
  self.turn = self.turn or (not shared.accepted[question] and shared.turn:acquire()) or nil
  local answer = not self.given[question] and shared.accepted[question] or nil
  if not answer and not shared.declined then
    local events = self.runtime.events
    local hidden = { sensitive = true }
    local ok, in_time, typed =
      fiber.try(fiber.within, ANSWER_SECONDS, terminal.ask, events, question, hidden)
    answer = ok and in_time and typed ~= "" and typed or nil
    shared.declined = not answer
  end
  self.given[question] = reusable and answer or nil
  return answer
end

function Prompter:succeed()
  for question, answer in pairs(self.given) do
    self.shared.accepted[question] = answer
  end
end

function Prompter:__close()
  local _ <close> = self.turn
end

return Prompter

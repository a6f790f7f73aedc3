---The questions that one login puts to the person at the terminal. Logins take turns.
local device = require("moonherd.core.terminal")
local fiber = require("moonherd.fiber")
local terminal = require("moonherd.io.terminal")

local STDIN, STDERR = 0, 2
---So that one host cannot hold up a run that nobody is watching.
local ANSWER_SECONDS = 60

---@class moonherd.SshPerson
---@field turn moonherd.Limit
---@field proven table<string, string> By question, the lasting answers that have led to a login.
---@field declined boolean? They have left a question unanswered, and are asked no more.

---@return moonherd.SshPerson
local function new_person()
  return { turn = fiber.limit(1), proven = {} }
end

---@class moonherd.SshDialogue
---@field runtime moonherd.Runtime
---@field person moonherd.SshPerson
---@field given table<string, string> The lasting answers of this login.
---@field turn table? Held from the first question on, so that no other login uses a wrong PIN.
local Dialogue = {}
Dialogue.__index = Dialogue

---@param route moonherd.SshRoute
---@return moonherd.SshDialogue? dialogue nil where nobody may be asked.
function Dialogue.open(route)
  if route.options.batchmode or not (device.size(STDIN) or device.size(STDERR)) then
    return nil
  end
  local runtime = route.runtime
  return setmetatable(
    { runtime = runtime, person = runtime:part(new_person), given = {} },
    Dialogue
  )
end

---@async
---@param question string
---@param lasting boolean? The answer is no one-time code, so it may serve again in this run.
---@return string? answer
function Dialogue:ask(question, lasting)
  local person = self.person
  self.turn = self.turn or (not person.proven[question] and person.turn:acquire()) or nil
  local answer = not self.given[question] and person.proven[question] or nil
  if not answer and not person.declined then
    local events, hidden = self.runtime.events, { sensitive = true }
    local ok, in_time, typed =
      fiber.try(fiber.within, ANSWER_SECONDS, terminal.ask, events, question, hidden)
    answer = ok and in_time and typed ~= "" and typed or nil
    person.declined = not answer
  end
  self.given[question] = lasting and answer or nil
  return answer
end

function Dialogue:succeed()
  for question, answer in pairs(self.given) do
    self.person.proven[question] = answer
  end
end

function Dialogue:__close()
  local _ <close> = self.turn
end

return Dialogue

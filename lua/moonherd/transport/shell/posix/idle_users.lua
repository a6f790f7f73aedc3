---The idle runners that have become a user, across all the connections of an instance.
---
---`userdel` and `usermod` refuse a user who has a process, and any job may call them: a script, or a
---package's own. So before a job starts, the idle runners of other users on its machine are ended.
---Root's stay, as root always has processes.
local fiber = require("moonherd.fiber")

---@class moonherd.IdleUsers
---@field private users table<string, table<moonherd.Runner, moonherd.Runners>> Each runner's owner, by user.
---@field private ending moonherd.Limit Held while some are ended, which every job must wait for.
local IdleUsers = {}
IdleUsers.__index = IdleUsers

local END_SECONDS = 5

---@return table<string, moonherd.IdleUsers>
local function new_machines()
  return {}
end

---@param runtime moonherd.Runtime
---@param machine string
---@return moonherd.IdleUsers
function IdleUsers.on(runtime, machine)
  local machines = runtime:part(new_machines)
  machines[machine] = machines[machine]
    or setmetatable({ users = {}, ending = fiber.limit(1) }, IdleUsers)
  return machines[machine]
end

---@param runner moonherd.Runner
---@param owner moonherd.Runners
function IdleUsers:add(runner, owner)
  local user = runner.user
  if user and user ~= "root" then
    self.users[user] = self.users[user] or {}
    self.users[user][runner] = owner
  end
end

---@param runner moonherd.Runner
function IdleUsers:remove(runner)
  local runners = self.users[runner.user]
  if runners then
    runners[runner] = nil
    self.users[runner.user] = next(runners) and runners or nil
  end
end

---@private
---@param user string?
---@return table<moonherd.Runner, moonherd.Runners>
function IdleUsers:other_than(user)
  local others = {}
  for name, runners in pairs(self.users) do
    if name ~= user then
      for runner, owner in pairs(runners) do
        others[runner] = owner
      end
    end
  end
  return others
end

---Ends the idle runners of all users but one, and waits until their processes are gone.
---@async
---@param user string?
function IdleUsers:make_way_for(user)
  if not (next(self.users) and next(self:other_than(user))) then
    return
  end
  local _ <close> = self.ending:acquire()
  local leaving = self:other_than(user)
  for runner, owner in pairs(leaving) do
    owner:retire(runner)
  end
  fiber.within(END_SECONDS, function()
    for runner in pairs(leaving) do
      fiber.ending(runner.stream)
    end
  end)
  for runner in pairs(leaving) do
    self:remove(runner)
    runner:close()
  end
end

return IdleUsers

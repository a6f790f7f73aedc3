---Locks between runs, and jobs that outlive them.
local Runtime = require("moonherd.runtime")
local options = require("moonherd.schema.options")
local support = require("moonherd.api.support")

---@class moonherd.Herd
local herd = {}
---@class moonherd.Target
local Target = support.Target

---Takes a lock that all who share the store respect, until it is closed or its holder dies.
---Raises `moonherd/locked`, which names the holder. A dry run takes none.
---@async
---@param name string
---@param opts moonherd.LockOpts?
---@return moonherd.Lock lock Keep it in a `<close>` variable.
function herd.lock(name, opts)
  options.expect("lock", "the name", name, options.string)
  opts = options.check("lock", opts, { wait = options.seconds, purpose = options.string })
  return require("moonherd.store.user_lock").take(Runtime.current(), name, opts)
end

---Starts a command that outlives the connection and the controller, and does not wait for it.
---@async
---@param command moonherd.Command
---@param opts moonherd.LongJobOpts?
---@return moonherd.LongJob
function Target:start(command, opts)
  options.expect("start", "the command", command, support.COMMAND)
  return require("moonherd.long_job").start(self, command, opts)
end

---Finds a job that `start` began on this target, in this run or another. Raises if there is none.
---@async
---@param id string
---@return moonherd.LongJob
function Target:job(id)
  options.expect("job", "the id", id, options.string)
  self.inventory.limits:expect_allowed(self)
  return require("moonherd.long_job").find(self, id)
end

return herd

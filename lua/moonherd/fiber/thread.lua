---Lua functions on the thread pool.
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local threads = require("moonherd.core.threads")

local M = {}

---@param fn function
---@return string bytecode
local function compile(fn)
  local info = debug.getinfo(fn, "Su")
  if info.what == "C" then
    errors.misuse("run_in_thread: the work must be a Lua function; wrap the C function in one")
  end
  for i = 1, info.nups do
    local name = debug.getupvalue(fn, i)
    if name ~= "_ENV" then
      errors.misuse(
        "run_in_thread: the function uses '%s' from outside it, which the thread cannot see; "
          .. "pass it as an argument, or require it inside",
        name
      )
    end
  end
  return string.dump(fn)
end

---Starts `fn` at once, so that its arguments are copied as they are now.
---@param fn function
---@param ... any
---@return async fun(): ... await Gives the results; cancelling it stops the thread.
function M.prepare(fn, ...)
  local started, job = pcall(threads.start, package.path, package.cpath, compile(fn), ...)
  if not started then
    errors.misuse("run_in_thread: %s", job)
  end
  ---@async
  return function()
    local _ <close> = job
    while true do
      local outcome = table.pack(job:result())
      if outcome[1] then
        return table.unpack(outcome, 2, outcome.n)
      elseif outcome[1] == false then
        error(errors.from(outcome[2]))
      end
      fiber.watch(job)
    end
  end
end

return M

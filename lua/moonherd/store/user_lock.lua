---The locks that plans and plays take.
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local stores = require("moonherd.store")

local M = {}

local function nothing() end

---What a dry run gets, which must keep no real run out.
local DRY_RUN_LOCK = {
  __close = nothing,
  __index = {
    release = nothing,
    held = function()
      return true
    end,
  },
}

---@async
---@param runtime moonherd.Runtime
---@param name string
---@param opts moonherd.LockOpts
---@return moonherd.Lock
function M.take(runtime, name, opts)
  if not name:find("%S") or not stores.is_text(name .. (opts.purpose or "")) then
    errors.misuse("a lock needs a name that is not empty; it and its purpose must be UTF-8 text")
  elseif fiber.context().loading then
    errors.misuse("lock: a plan's file may only define it; move this into its run function")
  elseif runtime:is_noop() then
    return setmetatable({ name = name }, DRY_RUN_LOCK)
  end
  local store = stores.open(runtime)
  local run = runtime.run_id and "run " .. runtime.run_id
  local holder = (opts.wait or 0) > 0 and store:holder(name)
  if holder then
    local msg = "Waiting up to %g seconds for the lock '%s', which is held by %s"
    runtime.events:log("warn", msg:format(opts.wait, name, holder))
  end
  local purpose = opts.purpose and run and ("%s in %s"):format(opts.purpose, run)
  return store:lock(name, { wait = opts.wait, purpose = purpose or opts.purpose or run })
end

return M

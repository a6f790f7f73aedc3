---Runs tasks as soon as those that they need are done. The ready tasks of one lane go as a batch.
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local fibers = require("moonherd.fiber.scheduler")

---@class moonherd.StackTask
---@field needs moonherd.StackTask[] Those that are not in the same run count as done.
---@field [string] any

---@class moonherd.StackWork
---@field lane fun(task: moonherd.StackTask): any Asked when it is ready. Without one it only joins others.
---@field run async fun(batch: moonherd.StackTask[], should_stop: fun(): boolean)

---How long a cancellation waits for the batches in flight.
local PATIENCE = 24 * 3600

---After a failure or a cancellation nothing new starts, and what has started is finished.
---@async
---@param tasks moonherd.StackTask[] In the order to keep within a batch.
---@param parallel integer
---@param work moonherd.StackWork
return function(tasks, parallel, work)
  local rank, waiting, followers = {}, {}, {}
  local ready, busy, queue, head = {}, {}, {}, 1
  local running, failure, changed = 0, nil, fiber.condition()
  local scope = fibers.current.scope -- The caller's, which the shield hides from the batches.

  ---@param list moonherd.StackTask[] Each has one need less. It grows by those that this frees.
  local function release(list)
    for _, task in ipairs(list) do
      waiting[task] = waiting[task] - 1
      local lane = waiting[task] == 0 and work.lane(task)
      if lane then
        queue[#queue + 1] = not (ready[lane] or busy[lane]) and lane or nil
        ready[lane] = ready[lane] or {}
        table.insert(ready[lane], task)
      elseif waiting[task] == 0 then
        table.move(followers[task], 1, #followers[task], #list + 1, list)
      end
    end
  end

  local function should_stop()
    return scope.reason ~= nil or failure ~= nil
  end

  ---@async
  ---@param lane any
  ---@param batch moonherd.StackTask[]
  local function run(lane, batch)
    table.sort(batch, function(a, b)
      return rank[a] < rank[b]
    end)
    local ok, err = xpcall(function()
      work.run(batch, should_stop)
      local freed = {}
      for _, task in ipairs(batch) do
        table.move(followers[task], 1, #followers[task], #freed + 1, freed)
      end
      release(should_stop() and {} or freed)
    end, errors.capture)
    failure = failure or not ok and err or nil
    running, busy[lane], queue[#queue + 1] = running - 1, nil, ready[lane] and lane
    changed:notify_all()
  end

  for i, task in ipairs(tasks) do
    rank[task], waiting[task], followers[task] = i, 1, {}
  end
  for _, task in ipairs(tasks) do
    for _, needed in ipairs(task.needs) do
      if rank[needed] then
        waiting[task] = waiting[task] + 1
        table.insert(followers[needed], task)
      end
    end
  end
  release(table.move(tasks, 1, #tasks, 1, {}))

  ---@async
  fiber.shield(function()
    while running > 0 or queue[head] and not should_stop() do
      local lane = running < parallel and not should_stop() and queue[head]
      if lane then
        fiber.start({ name = "a stack's steps" }, run, lane, ready[lane])
        head, running, busy[lane], ready[lane] = head + 1, running + 1, true, nil
      else
        changed:wait()
      end
    end
  end, PATIENCE)
  if failure then
    error(failure)
  end
  fiber.check()
end

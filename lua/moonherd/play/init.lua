---A play: its batches, one after another, until they or the budget run out.
local Budget = require("moonherd.play.run.budget")
local Compiler = require("moonherd.play.compile")
local Host = require("moonherd.play.run.host")
local Machine = require("moonherd.play.run.machine")
local batching = require("moonherd.play.run.batches")
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local from_ansible = require("moonherd.play.compile.from_ansible")
local options = require("moonherd.schema.options")
local pauses = require("moonherd.play.run.pause")
local recaps = require("moonherd.play.run.recap")
local run_batch = require("moonherd.play.run.strategy")
local schema = require("moonherd.play.compile.schema")
local selection = require("moonherd.play.compile.selection")
local tables = require("moonherd.base.tables")
local transports = require("moonherd.transport")

local M = {}

local NAMED_AFTER = 3

---@class moonherd.Play
---@field runtime moonherd.Runtime
---@field spec moonherd.PlaySpec
---@field name string
---@field compiler moonherd.PlayCompiler
---@field root moonherd.PlayBlock
---@field hosts moonherd.PlayHost[]
---@field budget moonherd.Budget
---@field hand_over fun() Called before the plan's own code can see who the hosts are.
---@field lock moonherd.Lock?
---@field stopped string? Why it ended early.

---@alias moonherd.GatherFacts async fun(target: moonherd.Target, opts: moonherd.FactsOpts)

local GATHERING = { [true] = "always", [false] = "never" }

---@param runtime moonherd.Runtime
---@param spec moonherd.PlaySpec
---@param gather_facts moonherd.GatherFacts
---@return moonherd.PlayCompiler
---@return moonherd.PlayBlock
local function compile(runtime, spec, gather_facts)
  local gathering = GATHERING[spec.gather_facts] or spec.gather_facts or "missing"
  ---@async
  local function gather(target)
    if not transports.get(runtime, target.transport).batch then -- Those have no shell to ask.
      gather_facts(target, { refresh = gathering == "always" })
    end
  end
  local setup = gathering ~= "never" and { name = "gather facts", gather } or nil
  local compiler, root = Compiler.compile(spec, setup)
  for _, step in ipairs(root.setup) do
    -- Whether facts were missing depends on what ran before, which the recap should not.
    step.gathers, step.uncounted = true, gathering == "missing"
  end
  return compiler, root
end

---@async
---@param play moonherd.Play
---@param batches moonherd.Target[][]
local function roll(play, batches)
  local host_of = {}
  for _, host in ipairs(play.hosts) do
    host_of[host.target] = host
  end
  for number, targets in ipairs(batches) do
    local hosts = tables.map(targets, function(target)
      host_of[target].ctx.batch = targets
      return host_of[target]
    end)
    play.runtime.events:publish({
      type = "play_batch",
      number = number,
      count = #batches,
      targets = targets,
    })
    play.budget:begin_batch(#hosts)
    run_batch(play, hosts)
    local following = batches[number + 1]
    play.stopped = following and play.budget:spent_by_batch() or play.budget:spent()
    if following and not play.stopped then
      local info = { number = number, count = #batches, done = targets, next = following }
      play.stopped = not pauses.take(play, info) and "it was told not to go on" or nil
    end
    if following and not play.stopped and play.lock and not play.lock:held() then
      play.stopped = ("it lost the lock '%s'"):format(play.lock.name)
    end
    if play.stopped then
      return
    end
  end
end

---@async
---@param play moonherd.Play
---@return moonherd.Lock?
local function take_lock(play)
  local given = play.spec.lock
  if given then
    local lock = type(given) == "string" and { name = given }
      or options.check("play: lock", given --[[@as table]], schema.LOCK)
    local opts = { wait = lock.wait, purpose = ("the play '%s'"):format(play.name) }
    options.expect("play: lock", "the name", lock.name, options.string)
    return require("moonherd.store.user_lock").take(play.runtime, lock.name, opts)
  end
end

---@param given any What the play has as `targets`.
---@param targets moonherd.Target[]
---@return string name For a play that has none.
local function name_after(given, targets)
  if type(given) == "string" and not given:find("@") then -- Or it may be a URI with a password.
    return given
  end
  local names = tables.pluck({ table.unpack(targets, 1, NAMED_AFTER) }, "safe_name")
  names[#names + 1] = #targets > NAMED_AFTER and "..." or nil
  return names[1] and table.concat(names, ",") or "unnamed"
end

---@param play moonherd.Play
local function list_steps(play)
  local steps = {}
  Machine.walk(play.root, function(step)
    if not (step.handler or step.gathers) then
      steps[#steps + 1] =
        { id = step.id, name = step.name, tags = tables.sorted_keys(step.tag_set) }
    end
  end)
  play.runtime.events:publish({ type = "play_list", name = play.name, steps = steps })
end

---@async
---@param runtime moonherd.Runtime
---@param spec moonherd.PlaySpec
---@param gather_facts moonherd.GatherFacts Its scripts are the standard library's, a layer above.
---@return moonherd.Recap
function M.run(runtime, spec, gather_facts)
  from_ansible("play", options.expect("play", "the definition", spec, options.table))
  options.check("play", spec, schema.PLAY)
  options.expect(
    "play",
    "targets",
    spec.targets,
    options.kind("a pattern, a Target or a list", options.any.accepts)
  )
  local compiler, whole = compile(runtime, spec, gather_facts)
  local targets, unlimited = runtime.inventory:choose(spec.targets)
  runtime.inventory.cuts:record(targets, unlimited)
  local root = selection.choose(runtime, whole)
  local batches, contexts = batching.cut(targets, spec), {}
  ---@type moonherd.Play
  local play = {
    runtime = runtime,
    spec = spec,
    name = spec.name or name_after(spec.targets, targets),
    compiler = compiler,
    root = root or { tasks = {} },
    hosts = {},
    budget = Budget.new(spec),
    hand_over = function()
      runtime.inventory.cuts:note_read(targets, unlimited)
    end,
  }
  if runtime.config.list_tasks then
    list_steps(play)
  end
  if runtime.config.list_tasks or not root then
    return recaps.new(play)
  end
  pauses.check(play, #batches)
  play.hosts = tables.map(targets, function(target)
    return Host.new(target, contexts)
  end)
  local lock <close> = take_lock(play)
  play.lock = lock

  local events, began = runtime.events, fiber.now()
  local id = events:next_id()
  events:publish({ type = "play_start", id = id, name = play.name, targets = targets })
  local ok, err = xpcall(fiber.with, errors.capture, { span = id, play = id }, roll, play, batches)
  if not ok then
    play.stopped = fiber.cancelled() and "it was cancelled" or "of an error: " .. err.msg
  end
  play.hand_over()
  local recap = recaps.new(play)
  events:publish({
    type = "play_finish",
    id = id,
    name = play.name,
    recap = recap,
    result = recap.result_set,
    duration = fiber.now() - began,
  })
  if not ok then
    error(err)
  elseif not (recap.ok or spec.catch_errors) then
    recaps.raise(play.name, recap)
  end
  return recap
end

return M

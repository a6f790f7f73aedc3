---Leaves out the steps that `--tags`, `--skip-tags` and `--start-at-task` do not choose.
local errors = require("moonherd.base.errors")
local glob = require("moonherd.base.glob")
local suggest = require("moonherd.base.suggest")
local tables = require("moonherd.base.tables")

local M = {}

---@param given (string|string[])?
---@return table<string, true>?
local function tag_set(given)
  local set = given and {}
  for tag in table.concat(tables.to_list(given), ","):gmatch("[^,%s]+") do
    set[tag] = true
  end
  return set
end

---@param own table<string, true>
---@param listed table<string, true>
---@return boolean
local function shares_a_tag(own, listed)
  for tag in pairs(next(own) and own or { untagged = true }) do
    if listed[tag] then
      return true
    end
  end
  return false
end

---@param own table<string, true>
---@param only table<string, true>
---@param skip table<string, true>
---@return boolean
local function chosen_by_tags(own, only, skip)
  local tagged = next(own) ~= nil
  local chosen = own.always
    or shares_a_tag(own, only)
    or not own.never and (only.all or only.tagged and tagged)
  if skip.all then
    return chosen and own.always and not skip.always or false
  end
  return chosen and not (shares_a_tag(own, skip) or skip.tagged and tagged) or false
end

---@param block moonherd.PlayBlock
---@param keep fun(step: moonherd.PlayStep, in_rescue: boolean?): boolean
---@param in_rescue boolean?
---@return moonherd.PlayBlock
local function prune(block, keep, in_rescue)
  local pruned = { setup = block.setup }
  for _, phase in ipairs({ "tasks", "rescue", "always" }) do
    local nodes = {}
    local rescuing = in_rescue or phase == "rescue"
    for _, node in ipairs(block[phase] or {}) do
      if node.tasks then
        -- A block left empty must go, or as a rescue it would clear a failure by doing nothing.
        local inner = prune(node, keep, rescuing)
        if inner.tasks[1] or inner.rescue[1] or inner.always[1] then
          nodes[#nodes + 1] = inner
        end
      elseif keep(node, rescuing) then
        nodes[#nodes + 1] = node
      end
    end
    pruned[phase] = nodes
  end
  return pruned
end

---What an instance's plays have had so far. A choice that none of them could follow must not pass
---for success.
---@class (exact) moonherd.PlaySelection
---@field has_play boolean?
---@field tags table<string, true> Of all their steps.
---@field started boolean? The step to start at has been reached.
---@field passed string[] The names of the steps before that one.

---@param config moonherd.Config
---@return string? flag One that chooses steps, if any was given.
local function given_flag(config)
  if config.tags then
    return "--tags"
  elseif config.skip_tags then
    return "--skip-tags"
  end
  return config.start_at_task and "--start-at-task"
end

---@param runtime moonherd.Runtime
---@return boolean
function M.may_leave_out(runtime)
  return given_flag(runtime.config) ~= nil
end

---@param format string
---@param ... any
local function refuse(format, ...)
  error(errors.new("bolt/validation-error", format:format(...)))
end

---@param config moonherd.Config
---@param state moonherd.PlaySelection
local function check_followed(config, state)
  local start = config.start_at_task
  local tags = tag_set(config.tags) or {}
  if not state.has_play then
    refuse("%s had no effect: it chooses the steps of plays, and no play ran.", given_flag(config))
  elseif start and not state.started then
    refuse(
      "No play has a step named '%s', so none ran.%s",
      start,
      suggest.hint(start, state.passed)
    )
  elseif next(tags) and not shares_a_tag(tags, state.tags) then
    local tag = tables.sorted_keys(tags)[1]
    refuse("No play has a step tagged '%s'.%s", tag, suggest.hint(tag, state.tags))
  end
end

---@param runtime moonherd.Runtime
---@return moonherd.PlaySelection
local function new_state(runtime)
  local state = { tags = tables.set({ "all", "always", "tagged", "untagged" }), passed = {} }
  runtime:on_close(function()
    check_followed(runtime.config, state)
  end)
  return state
end

---Steps can only be chosen in a play. A plan that cannot run one is refused now, and any other
---fails when the instance closes, if it has run none.
---@param runtime moonherd.Runtime
---@param plan moonherd.Plan
function M.expect_play(runtime, plan)
  local flag = given_flag(runtime.config)
  if flag and plan.has_no_play then
    refuse("%s chooses the steps of plays, and %s has no play. Nothing was run.", flag, plan.name)
  elseif flag then
    runtime:part(new_state)
  end
end

---@param block moonherd.PlayBlock
---@param start string The name of a step, with or without its role's. It may have wildcards.
---@param state moonherd.PlaySelection
---@return moonherd.PlayBlock? rest nil if no step has that name.
local function from_step(block, start, state)
  local pattern = glob.without_sets(start)
  local rest = prune(block, function(step, in_rescue)
    if not (state.started or in_rescue or step.flush) then
      local role = step.scope.role
      local own_name = role and step.name:sub(#role + #" : " + 1) or step.name
      state.started = glob.matches(pattern, step.name) or glob.matches(pattern, own_name)
      table.insert(state.passed, step.name)
    end
    return state.started == true
  end)
  return state.started and rest or nil
end

---@param runtime moonherd.Runtime
---@param block moonherd.PlayBlock
---@return moonherd.PlayBlock? chosen nil if the whole of it comes before `start_at_task`.
function M.choose(runtime, block)
  local config = runtime.config
  local only = tag_set(config.tags) or { all = true }
  local skip = tag_set(config.skip_tags) or {}
  local state = runtime:part(new_state)
  state.has_play = true
  block = prune(block, function(step)
    for tag in pairs(step.scope.tag_set) do
      state.tags[tag] = true
    end
    local scope = step.flush or step.scope
    return scope.implicit or chosen_by_tags(scope.tag_set, only, skip)
  end)
  if config.start_at_task and not state.started then
    return from_step(block, config.start_at_task, state)
  end
  return block
end

return M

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
    local nodes, rescuing = {}, in_rescue or phase == "rescue"
    for _, node in ipairs(block[phase] or {}) do
      local kept = node.tasks and prune(node, keep, rescuing)
      -- A block left empty must go, or as a rescue it would clear a failure by doing nothing.
      if
        kept and (kept.tasks[1] or kept.rescue[1] or kept.always[1])
        or not kept and keep(node, rescuing)
      then
        nodes[#nodes + 1] = kept or node
      end
    end
    pruned[phase] = nodes
  end
  return pruned
end

---Whether a play of this instance has reached `start_at_task`. Plays before that run nothing.
---@param runtime moonherd.Runtime
---@return { found: integer?, passed: string[] }
local function starting_point(runtime)
  local point = { passed = {} }
  runtime:on_close(function()
    local wanted = runtime.config.start_at_task
    if not point.found then
      local msg = "No play has a step named '%s', so none ran.%s"
      error(
        errors.new("bolt/validation-error", msg:format(wanted, suggest.hint(wanted, point.passed)))
      )
    end
  end)
  return point
end

---The tags of all steps so far. If `--tags` names none of them, that must not pass for success.
---@param runtime moonherd.Runtime
---@return table<string, true>
local function tags_met(runtime)
  local met = tables.set({ "all", "always", "tagged", "untagged" })
  runtime:on_close(function()
    local wanted = tag_set(runtime.config.tags) or {}
    if next(wanted) and not shares_a_tag(wanted, met) then
      local tag = tables.sorted_keys(wanted)[1]
      local msg = ("No play has a step tagged '%s'.%s"):format(tag, suggest.hint(tag, met))
      error(errors.new("bolt/validation-error", msg))
    end
  end)
  return met
end

---@param runtime moonherd.Runtime
---@param block moonherd.PlayBlock
---@return moonherd.PlayBlock? chosen nil if the whole of it comes before `start_at_task`.
function M.choose(runtime, block)
  local config = runtime.config
  local only, skip = tag_set(config.tags) or { all = true }, tag_set(config.skip_tags) or {}
  local met = runtime:part(tags_met)
  block = prune(block, function(step)
    for tag in pairs(step.tag_set) do
      met[tag] = true
    end
    if step.flush and step.flush.implicit then
      return true
    end
    return chosen_by_tags((step.flush or step).tag_set, only, skip)
  end)

  local point = config.start_at_task and runtime:part(starting_point)
  if not point or point.found then
    return block
  end
  local wanted = glob.without_sets(config.start_at_task)
  block = prune(block, function(step, in_rescue)
    if not (point.found or in_rescue or step.handler) then
      local own_name = step.role and step.name:sub(#step.role + #" : " + 1) or step.name
      point.found = glob.matches(wanted, step.name) or glob.matches(wanted, own_name) or nil
      tables.extend(point.passed, { step.name })
    end
    return point.found ~= nil
  end)
  return point.found and block or nil
end

return M

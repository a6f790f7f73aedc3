---What the areas of the API share.
local Runtime = require("moonherd.runtime")
local closer = require("moonherd.base.closer")
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local options = require("moonherd.schema.options")
local tables = require("moonherd.base.tables")
local targets = require("moonherd.inventory.target")

local M = {}

-- Each area adds its methods here, and `init.lua` hands them to the inventory.

---A host, with what the inventory says of it.
---@class moonherd.Target
M.Target = {}

local WORDS = options.list_of(options.word)

M.COMMAND = options.kind("a string or a list of words", function(value)
  local plain = require("moonherd.secrets.sensitive").unwrap(value)
  return type(plain) == "string" or (WORDS.accepts(plain) and plain[1] ~= nil)
end)

M.TARGET = options.kind("a Target", targets.is)
M.WHERE = options.either(options.string, options.either(options.table, options.func))

---For help, which finds a function's annotations by its place in the source.
---@type table<function, function>
M.originals = setmetatable({}, { __mode = "k" })

---Lua drops surplus arguments, and so would run an action without the options that were meant for
---it. Other values may pass, since calls such as `gsub` and `assert` give more than is wanted.
---@param title string Such as "herd.wait", or "target:reboot" for a method.
---@param fn function
---@return function
function M.guarded(title, fn)
  local info = debug.getinfo(fn, "u")
  local is_method = title:find(":") ~= nil
  if info.isvararg then
    return fn
  end
  local function guard(...)
    if is_method and not targets.is((...)) then
      errors.misuse("call it with a colon, as in %s(...)", title)
    end
    for i = info.nparams + 1, select("#", ...) do
      local surplus = select(i, ...)
      if type(surplus) == "function" or tables.is_plain(surplus) then
        local hidden = is_method and 1 or 0
        local takes = require("moonherd.base.text").count(info.nparams - hidden, "argument")
        local msg = "%s takes %s, so the %s given as argument %d would be ignored"
        errors.misuse(msg, title, takes, type(surplus), i - hidden)
      end
    end
    return fn(...)
  end
  M.originals[guard] = fn
  return guard
end

---@async
---@param verb string
---@param spec moonherd.TargetSpec
---@return moonherd.Target[] kept
---@return moonherd.Target[] whole Those that `spec` names with no limit.
local function choose(verb, spec)
  if spec == nil then
    errors.misuse("%s: the targets are missing", verb)
  end
  local kept, whole = Runtime.current().inventory:choose(spec --[[@as moonherd.TargetSpec]])
  if #kept < #whole and fiber.context().computing then
    local msg = "%s: a resource or a template would be made from only %d of %d targets, "
      .. "as the limit, filter or shard leaves out the rest."
    errors.raise("moonherd/cut-list", msg:format(verb, #kept, #whole))
  end
  return kept, whole
end

---The targets to act on, for a function whose value tells the plan which they were.
---@async
---@param verb string
---@param spec moonherd.TargetSpec
---@return moonherd.Target[]
function M.targets(verb, spec)
  local kept, whole = choose(verb, spec)
  Runtime.current().inventory.cuts:note_read(kept, whole)
  return kept
end

---Runs the action that `action_for` gives on the targets that `spec` names.
---@async
---@param verb string
---@param spec moonherd.TargetSpec
---@param opts moonherd.ActionOpts Already checked.
---@param action_for async fun(targets: moonherd.Target[]): moonherd.Action
---@return moonherd.ResultSet
function M.run_for(verb, spec, opts, action_for)
  local runtime = Runtime.current()
  local cuts = runtime.inventory.cuts
  local kept, whole = choose(verb, spec)
  local action = action_for(kept)
  local cut = cuts:record(kept, whole)
  if not cut then
    return runtime.executor:run(action, kept, opts)
  end
  local has_returned = false
  local _ <close> = closer(function()
    if not has_returned then -- The error holds the Results.
      cuts:note_read(kept, whole)
    end
  end)
  local set = runtime.executor:run(action, kept, opts)
  has_returned = true
  return cuts:watch(set, cut)
end

---Runs an action on the targets that `spec` names, in the current instance.
---@async
---@param action moonherd.Action
---@param spec moonherd.TargetSpec
---@param opts moonherd.ActionOpts Already checked.
---@return moonherd.ResultSet
function M.run(action, spec, opts)
  return M.run_for(action.verb, spec, opts, function()
    return action
  end)
end

---Calls `fn` in the instance that the target belongs to, and gives the one Result of its set.
---@async
---@param target moonherd.Target
---@param fn async fun(...): moonherd.ResultSet
---@param ... any
---@return moonherd.Result
function M.on_target(target, fn, ...)
  return target.runtime:enter(fn, ...)[1]
end

return M

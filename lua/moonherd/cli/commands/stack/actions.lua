---What the `stack` commands do.
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local files = require("moonherd.base.files")
local format = require("moonherd.output.format")
local json = require("moonherd.core.json")
local sensitive = require("moonherd.secrets.sensitive")
local stacks = require("moonherd.output.views.stacks")
local suggest = require("moonherd.base.suggest")
local tables = require("moonherd.base.tables")
local terminal = require("moonherd.io.terminal")
local text = require("moonherd.base.text")

---@alias moonherd.StackAction async fun(call: moonherd.Call, stack: moonherd.Stack, opts: table)

---The actions that only read or replace the state. Any other is an update.
---@type table<string, moonherd.StackAction>
local ACTIONS = {}

-- stylua: ignore
local UPDATE_OPTIONS = {
  "target", "target_dependents", "replace", "release", "exclude", "refresh", "expect_no_changes",
  "serial", "max_failures", "parallel", "wait", "out", "plan",
}

---@async
---@param call moonherd.Call
---@return boolean
local function confirm(call)
  local ok, answer = fiber.try(terminal.ask, call.runtime.events, "Go ahead? [y/N]")
  if not ok then
    errors.raise(answer.kind, "Nothing was changed: there is no terminal to ask on, so give --yes")
  end
  return terminal.is_yes(answer)
end

---@async
---@param call moonherd.Call
---@param stack moonherd.Stack
---@param opts table
local function update(call, stack, opts)
  local name = call.command.name
  local given = call.flags
  for _, key in ipairs(UPDATE_OPTIONS) do
    opts[key] = given[key]
  end
  if name == "up" or name == "preview" then
    opts.params = require("moonherd.cli.commands.plan.parameters")(call, stack)
    opts.policy_packs = tables.map(given.policy_pack or {}, function(path)
      return files.kind(path) and files.absolute(path) or path
    end)
  end
  ---@async
  function opts.confirm()
    return given.yes or given.plan ~= nil or confirm(call)
  end
  ---@async
  local in_time, result = fiber.within_clock(given.timeout, function()
    if name == "forget" then
      return stack:forget(call.arguments.host, opts)
    end
    return stack[name](stack, opts)
  end)
  if not in_time then
    errors.raise("moonherd/timeout", ("Timed out after %g seconds"):format(given.timeout))
  end
  call.success_status = given.detailed_exitcodes and result.changed and 2 or nil
  if call.json then
    call.json:value(result)
  end
end

---@async
function ACTIONS.output(call, stack, opts)
  local value = stack:output(opts)
  local name = call.arguments.name
  if name and value[name] == nil then
    call.refuse("The stack has no output '%s'.%s", name, suggest.hint(name, value))
  elseif name then
    value = value[name]
  end
  if call.flags.show_secrets then
    call:disclose_secrets()
    value = sensitive.reveal(value)
  end
  if call.json then
    call.json:value(value)
  else
    call.display:print(type(value) == "string" and value or json.encode(value, { pretty = true }))
  end
end

---@async
function ACTIONS.graph(call, stack, opts)
  local dot = stack:graph(opts)
  call:show(dot, { { "", dot } })
end

---@async
function ACTIONS.history(call, stack, opts)
  local updates = stack:history(opts)
  local rows = tables.map(updates, function(it)
    local counts = stacks.counts(it.counts or {})
    local what = ("%s  %s %s by %s"):format(it.started, it.operation, it.status, it.by)
    return { tostring(it.number), format.line(what .. (counts ~= "" and ": " .. counts or "")) }
  end)
  call:show(updates, { { "", rows[1] and rows or "No updates" } })
end

---@async
function ACTIONS.export(call, stack, opts)
  local document = stack:export(opts)
  call:disclose_secrets()
  if call.json then
    call.json:value(document)
  else
    call.console.out:write(json.encode(document, { pretty = true }) .. "\n")
  end
end

---@async
function ACTIONS.import(call, stack, opts)
  local source = call.arguments.export
  if not source or source == "-" then
    local why
    source, why = json.decode(files.to_text(io.read("a") or ""), { name = "stdin" })
    if type(source) ~= "table" then
      call.refuse("%s", why or "stdin does not hold a stack's export.")
    end
  end
  stack:import(source, tables.merge(opts, { force = call.flags.force }))
  local imported = not call.runtime:is_noop()
  call:show({ imported = imported }, { { "", imported and "Imported" or "Dry run: would import" } })
end

---@async
function ACTIONS.show(call, stack, opts)
  local names = call.arguments.name or {}
  local list = stack:show(names, opts)
  local lines = tables.map(list, function(entry)
    return stacks.entry(entry, names[1] ~= nil)
  end)
  call:show(list, { { "", lines[1] and table.concat(lines, "\n") or "No resources" } })
end

---@param call moonherd.Call
---@param changes moonherd.StackChange[]
local function show_edits(call, changes)
  if call.json then
    return call.json:value(changes)
  end
  local out = call.display.out
  for _, change in ipairs(changes) do
    out:write(stacks.headline(out, change))
  end
  local is_changed = changes[1] and not call.runtime:is_noop()
  call.display:print(is_changed and "The state was changed" or "Nothing was changed", "bold")
end

---@async
function ACTIONS.rm(call, stack, opts)
  local names = call.arguments.name or {}
  opts.wait = call.flags.wait
  if names[1] then
    return show_edits(call, stack:rm(names, opts))
  end
  stack:rm_instance(opts)
  local removed = not call.runtime:is_noop()
  call:show({ removed = removed }, { { "", removed and "Removed" or "Dry run: would remove" } })
end

---@async
function ACTIONS.adopt(call, stack, opts)
  opts.wait = call.flags.wait
  show_edits(call, stack:adopt(call.arguments.name, opts))
end

---@async
ACTIONS["move-host"] = function(call, stack, opts)
  opts.wait = call.flags.wait
  show_edits(call, stack:move_host(call.arguments.old, call.arguments.new, opts))
end

---@async
---@param call moonherd.Call
local function list_instances(call)
  local instances = call.herd.list_stacks()
  local rows = tables.map(instances, function(it)
    local last = it.last_update
    local count = text.count(it.entries, "resource")
    local what = ("%s; %s %s at %s"):format(count, last.operation, last.status, last.started)
    return { format.line(it.stack), what }
  end)
  call:show(instances, { { "", rows[1] and rows or "No stacks" } })
end

---@async
---@param call moonherd.Call
return function(call)
  if call.command.name == "list" then
    return list_instances(call)
  end
  local action = ACTIONS[call.command.name] or update
  action(call, call.herd.load_stack(call.arguments.file), { stack = call.flags.stack })
end

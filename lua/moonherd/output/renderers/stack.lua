local format = require("moonherd.output.format")
local tables = require("moonherd.base.tables")

---A stack's preview, and then its steps as they end.
---@param display moonherd.Display
---@return table<string, function>
return function(display)
  local handlers = {}
  local function stacks()
    return require("moonherd.output.views.stacks")
  end

  function handlers.stack_start(event)
    local verb = event.operation == "refresh" and "Refreshing" or "Previewing"
    local what = event.operation == "refresh" and "" or event.operation .. " of "
    display:print(("%s %s%s"):format(verb, what, event.stack), "bold")
    if event.holder then
      display:note("It is being updated by " .. event.holder, "yellow")
    end
    for _, step in ipairs(event.interrupted) do
      display:note(("Interrupted while %s %s"):format(step.op, stacks().title(step)), "yellow")
    end
  end

  function handlers.stack_step(event)
    display.out:write(stacks().step(display.out, event.step))
  end

  function handlers.stack_step_finish(event)
    display.err:write(stacks().headline(display.err, event.step, event.error ~= nil))
  end

  function handlers.stack_violation(event)
    local it = event.violation
    local subject = it.name and ("%s on %s: "):format(it.name, it.host) or ""
    local line = ("%s: %s/%s: %s%s"):format(it.level, it.pack, it.rule, subject, it.message)
    display:print(format.line(line), it.level == "mandatory" and "red" or "yellow")
  end

  function handlers.stack_summary(event)
    local is_refresh = event.operation == "refresh"
    for _, name in ipairs(is_refresh and {} or tables.sorted_keys(event.outputs)) do
      local value = event.outputs[name]
      value = type(value) == "string" and value or require("moonherd.core.json").encode(value)
      display:print(format.line(("%s = %s"):format(name, value)))
    end
    local counts = stacks().counts(event.counts, event.preview)
    display:print(counts ~= "" and counts or "No changes", "bold")
  end

  for type, handler in pairs(handlers) do
    handlers[type] = function(event)
      local repeats = type == "stack_summary" and not (event.preview or event.changed)
      return not (event.quiet or repeats) and handler(event)
    end
  end
  return handlers
end

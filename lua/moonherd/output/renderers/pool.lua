---Hosts as they come from the pool and go back.
local VERBS = { started = "Allocated %s to %s", deleted = "Released %s from %s" }

---@param display moonherd.Display
---@return moonherd.EventHandlers
return function(display)
  return {
    pool_instance = function(event)
      if display.steps and VERBS[event.state] and not event.quiet then
        display:note(VERBS[event.state]:format(event.hostname, event.owner), "dim")
      end
    end,
  }
end

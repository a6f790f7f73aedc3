local tables = require("moonherd.base.tables")

---What an apply changed is shown in a plan even without `--verbose`: a dry run is there for that.
---@param display moonherd.Display
---@return moonherd.EventHandlers
return function(display)
  return {
    step_finish = function(event)
      local shown_elsewhere = event.play or display.verbose or display.opts.json
      if event.action == "apply" and not (event.quiet or shown_elsewhere) then
        display:blocks(tables.filter(event.result.results, function(result)
          return result.ok and result.changed
        end))
      end
    end,
  }
end

---Rolling changes out.
local Runtime = require("moonherd.runtime")
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")

---@class moonherd.Herd
local herd = {}

---The step of a play that runs the handlers notified so far.
herd.flush_handlers = require("moonherd.play.flush")

---Takes hosts through steps, in batches, with rescue, handlers and a budget of failures. Raises
---`moonherd/play-failure`, with the recap in its details, unless every host got through.
---@async
---@param spec moonherd.PlaySpec
---@return moonherd.Recap
function herd.play(spec)
  if fiber.context().loading then
    errors.misuse("play: this belongs in a plan's run function, for `moonherd plan run`")
  end
  return (require("moonherd.play").run(Runtime.current(), spec, require("moonherd").facts))
end

return herd

---Puts a line of a YAML file on Lua's stack. Errors, Results and tracebacks look there for the
---user's place, so they name the plan's line just as they do in a Lua plan.

---Lua can only be told a line by the newlines before it, so one chunk serves many lines.
local BLOCK = 64
local FRAMES = "return { " .. ("function(fn, ...) return (fn(...)) end,\n"):rep(BLOCK) .. "}"

---@type table<string, function[]>
local blocks = {}

---@param file string
---@param line integer
---@return async fun(fn: function, ...: any): any at Calls `fn` from that line.
return function(file, line)
  local before = (line - 1) // BLOCK * BLOCK
  local key = before .. ":" .. file
  blocks[key] = blocks[key] or assert(load(("\n"):rep(before) .. FRAMES, "@" .. file))()
  return blocks[key][line - before]
end

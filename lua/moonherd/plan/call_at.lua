---Puts a line of a user's file on Lua's stack, for work that is described there and done by us: a
---step of a YAML plan or of a play. Errors, Results and tracebacks look on the stack for the user's
---place, so they then name that line.

---Calls `fn` from one line of a file, and gives its first value.
---@alias moonherd.CallAt async fun(fn: function, ...: any): any

---Lua can only be told a line by the newlines before it, so one chunk serves many lines.
local BLOCK = 64
local FRAMES = "return { " .. ("function(fn, ...) return (fn(...)) end,\n"):rep(BLOCK) .. "}"

---@type table<string, function[]>
local blocks = {}

---@param file string
---@param line integer
---@return moonherd.CallAt
return function(file, line)
  local before = (line - 1) // BLOCK * BLOCK
  local key = before .. ":" .. file
  blocks[key] = blocks[key] or assert(load(("\n"):rep(before) .. FRAMES, "@" .. file))()
  return blocks[key][line - before]
end

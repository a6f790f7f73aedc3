---Puts a line of a YAML file on Lua's stack. Errors, Results and tracebacks look there for the
---user's place, so they name the plan's line just as they do in a Lua plan.

---@type table<string, function>
local frames = setmetatable({}, { __mode = "v" })

---@param file string
---@param line integer
---@return async fun(fn: function, ...: any): any at Calls `fn` from that line.
return function(file, line)
  local key = line .. ":" .. file
  local frame = frames[key]
    or assert(
      load(("\n"):rep(line - 1) .. "local fn = ... return (fn(select(2, ...)))", "@" .. file)
    )
  frames[key] = frame
  return frame
end

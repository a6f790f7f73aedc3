---What the command changes in Lua's standard library, so that a plan's own output takes the same way
---as ours: in order, masked, and with no wait for a reader.
local M = {}

---@param ... string|number
---@return string
local function joined(...)
  local words = table.pack(...)
  for i = 1, words.n do
    if type(words[i]) ~= "string" and type(words[i]) ~= "number" then
      error(("bad argument #%d to 'write' (string expected, got %s)"):format(i, type(words[i])), 3)
    end
  end
  return table.concat(words)
end

---@param call moonherd.Call
local function divert_standard_files(call)
  local streams = { [io.stdout] = "out", [io.stderr] = "err" }
  local methods = getmetatable(io.stdout).__index
  local write = methods.write
  function methods.write(file, ...)
    if not streams[file] then
      return write(file, ...)
    end
    call.console:draw({}) -- The text may end in the middle of a line.
    local stream = call.json and "err" or streams[file] -- Stdout must stay one JSON document.
    call.console[stream]:write(joined(...))
    return file
  end
  local globals = _G --[[@as table]]
  function globals.io.write(...)
    return io.output():write(...)
  end
end

---@param call moonherd.Call
function M.install(call)
  local globals = _G --[[@as table]]
  globals.coroutine = call.herd.coroutine
  package.loaded.coroutine = call.herd.coroutine
  divert_standard_files(call)

  function globals.print(...) -- Lua's own would tear live progress, and spoil JSON.
    local words = table.pack(...)
    for i = 1, words.n do
      words[i] = tostring(words[i])
    end
    call.herd.out.message(table.concat(words, "\t"))
  end

  local exit = os.exit
  function globals.os.exit(status, ...) -- What a slow reader has not taken yet would be lost.
    local console = call.console
    console:release()
    console.out.outlet:flush()
    console.err.outlet:flush()
    if console.out.failure then
      console.err:write(("Cannot write the output: %s\n"):format(console.out.failure.why))
      console.err.outlet:flush()
      status = false
    end
    exit(status, ...)
  end
end

return M

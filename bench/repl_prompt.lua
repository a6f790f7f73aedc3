local files = require("tests.support.files")

---Starts a program on a terminal, and prints how long its prompt took to appear.
local TIMER = [[
import os, pty, sys, time
began = time.monotonic()
pid, terminal = pty.fork()
if pid == 0:
    os.execvp(sys.argv[1], sys.argv[1:])
seen = b""
while not seen.endswith(b"> "):
    seen += os.read(terminal, 4096)
print(time.monotonic() - began)
os.write(terminal, b"\4")
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
]]

local function contender(name, ...)
  local command = { "python3", "-c", TIMER, ... }
  return { name = name, command = command, env = { TERM = "xterm" }, self_timed = true }
end

return {
  title = "From start to the REPL's prompt",
  goals = { { under = 0.05 } },
  contenders = function()
    return {
      contender("moonherd", files.build .. "/bin/moonherd", "repl"),
      contender("Python's own REPL", "python3"),
    }
  end,
  check = function(_, run)
    assert(tonumber(run.stdout), "no prompt appeared")
  end,
}

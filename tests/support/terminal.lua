---A program in a real terminal, which tmux provides.
local files = require("tests.support.files")
local needs = require("tests.support.needs")
local process = require("tests.support.process")

local M = {}

local Terminal = {}
Terminal.__index = Terminal

local function tmux(terminal, ...)
  return process.check({ "tmux", "-u", "-S", terminal.directory .. "/socket", ... })
end

---Types text as it is.
function Terminal:type(text)
  tmux(self, "send-keys", "-l", "--", (text:gsub(";$", "\\;")))
end

---Presses keys by tmux's names: "Enter", "Tab", "Up", "C-c".
function Terminal:press(...)
  tmux(self, "send-keys", ...)
end

function Terminal:enter(line)
  self:type(line)
  self:press("Enter")
end

---The screen and what scrolled off it. `colours` keeps them, as escape sequences.
function Terminal:screen(colours)
  local text = tmux(self, "capture-pane", colours and "-epJ" or "-pJ", "-S", "-")
  return (text:gsub(" +\n", "\n"):gsub("\n+$", "\n"))
end

---Waits until the screen matches a Lua pattern, and gives the screen.
function Terminal:wait_for(pattern)
  return process.wait_until(function()
    local screen = self:screen()
    return screen:find(pattern) and screen
  end, function()
    return ("%q on this screen:\n%s"):format(pattern, self:screen())
  end)
end

function Terminal:resize(columns, rows)
  tmux(self, "resize-window", "-x", columns, "-y", rows)
end

---Waits for the program to end, and gives its exit status. The screen stays.
function Terminal:wait()
  self:wait_for("%[ended%]")
  return tonumber(files.read(self.directory .. "/status"))
end

function Terminal:close()
  tmux(self, "kill-server")
end

Terminal.__close = Terminal.close

-- The last line shows that the terminal has taken in all that the program wrote.
local SESSION = [[trap '' INT QUIT; %s; echo $? >%s/status; echo '[ended]'; exec sleep infinity]]

---Starts `command`, a list of words or sh text. Options: `cwd`, `env`, `columns` and `rows`.
function M.start(command, opts)
  needs.program("tmux")
  opts = opts or {}
  local terminal = setmetatable({ directory = files.scratch() }, Terminal)
  local argv = process.quote(process.argv(command, opts))
  local script = SESSION:format(argv, process.quote(terminal.directory))
  files.write_tree(terminal.directory, { session = script, config = "set -g status off\n" })
  local size = { "-x", opts.columns or 100, "-y", opts.rows or 30 }
  table.move({ "sh", terminal.directory .. "/session" }, 1, 2, #size + 1, size)
  tmux(terminal, "-f", terminal.directory .. "/config", "new-session", "-d", table.unpack(size))
  return terminal
end

return M

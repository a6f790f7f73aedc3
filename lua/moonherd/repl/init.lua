---The REPL's loop. It runs outside any fiber, so that whenever it waits, the futures go on.
local Input = require("moonherd.repl.read.input")
local Scope = require("moonherd.repl.eval.scope")
local Session = require("moonherd.repl.session")
local device = require("moonherd.core.terminal")
local fiber = require("moonherd.fiber")
local groups = require("moonherd.fiber.group")
local signals = require("moonherd.core.signals")
local syntax = require("moonherd.repl.read.syntax")
local text = require("moonherd.base.text")

local M = {}

local STDIN = 0

---An open block is read to its end even if it has a mistake, or the rest of a pasted
---`if x = 1 then` would run as entries of its own.
---@param lines string[]
---@param nesting moonherd.Nesting
---@return boolean
local function is_incomplete(lines, nesting)
  local line = lines[#lines]
  if lines[1]:find("^%s*!") then
    return line:sub(-1) == "\\"
  end
  return not Session.is_command(lines[1])
    and (syntax.follow(nesting, line) or Scope.form(table.concat(lines, "\n")) == "incomplete")
end

---Reads lines until they make a whole entry.
---@async
---@param session moonherd.ReplSession
---@param source moonherd.LineSource
---@return string? entry nil at the end of the input.
local function read_entry(session, source)
  local prompt = session:prompt()
  local lines = {}
  local nesting = { depth = 0 }
  repeat
    local line, abandoned = source:read_line(prompt, lines)
    if abandoned then
      return ""
    elseif not line then
      return lines[1] and not signals.received() and table.concat(lines, "\n") .. "\n" or nil
    end
    lines[#lines + 1] = line
    prompt = { label = ("."):rep(utf8.len(prompt.label) or 0), colour = "dim", mark = "> " }
  until not is_incomplete(lines, nesting)
  return table.concat(lines, "\n")
end

---Leaving cancels the futures, so a person is told of them first.
---@param session moonherd.ReplSession
---@return boolean
local function warn_of_futures(session)
  local running = session.interactive and #session:running_futures() or 0
  if running > 0 then
    local msg = "%s still running. Leave again to cancel, or finish with herd.wait()."
    session.display:note(msg:format(text.count(running, "future")), "yellow")
  end
  return running > 0
end

---@async
---@param session moonherd.ReplSession
---@param source moonherd.LineSource
---@param remember fun(entry: string)
local function loop(session, source, remember)
  local warned = false
  while not (session:is_ended_by_signal() or session.call.console.out.failure) do
    local entry = read_entry(session, source)
    if entry and entry:find("%S") then
      session:enter(entry)
      remember(entry)
    end
    local leaving = session.leaving or not (entry or signals.received())
    if leaving and (warned or not warn_of_futures(session)) then
      return
    end
    warned = leaving
    session.leaving = false
  end
end

---@async
---@param session moonherd.ReplSession
local function at_terminal(session)
  local keyboard = require("moonherd.repl.read.keyboard").new(session)
  local history = session.history
  ---@async
  local _ <close> = fiber.defer(function()
    keyboard:close()
    session:save_history()
  end)
  for _, entry in ipairs(history.saved()) do
    keyboard.editor:remember(entry)
  end
  local greeting = "moonherd %s. Type Lua, or :help. Tab completes, and Ctrl-D leaves."
  session.display:note(greeting:format(session.call.herd.version), "dim")
  loop(session, keyboard, function(entry)
    if history:add(entry) then
      keyboard.editor:remember(entry)
    end
  end)
end

---@async
---@param session moonherd.ReplSession
local function from_stream(session)
  -- A descriptor of its own keeps the shell's terminal from being left non-blocking.
  local input = Input.new(device.size(STDIN) and device.reopen(STDIN) or STDIN)
  ---@async
  local _ <close> = fiber.defer(function()
    input:close()
  end)
  loop(session, input, function() end)
  if not signals.received() then
    session:attempt(groups.settle, session.call.runtime.group)
  end
end

---@async
---@param call moonherd.Call
---@return boolean succeeded At a terminal, failures have been seen and do not count.
function M.run(call)
  if call.json then
    call.refuse("The REPL has no JSON output. Use herd.json.encode(value) in it.")
  end
  local interactive = device.size(STDIN) ~= nil and call.console.out.is_terminal
  local session = Session.new(call, interactive)
  local wake = fiber.waker()
  signals.watch(function()
    session:interrupt()
    wake()
  end)
  if call.flags.targets or call.flags.rerun then
    session.hosts:start_with(call:targets())
  end
  (interactive and at_terminal or from_stream)(session)
  return interactive or not session.failed
end

return M

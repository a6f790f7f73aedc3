---The line editor. It steps aside for the output and the questions of futures, and comes back.
local Input = require("moonherd.repl.read.input")
local closer = require("moonherd.base.closer")
local device = require("moonherd.core.terminal")
local fiber = require("moonherd.fiber")
local signals = require("moonherd.core.signals")
local uv = require("luv")

---@class moonherd.ReplPrompt
---@field label string
---@field colour moonherd.Colour
---@field mark string What follows the label, uncoloured.

---@class moonherd.Keyboard: moonherd.LineSource
---@field editor moonherd.Editor
---@field private session moonherd.ReplSession
---@field private console moonherd.Console
---@field private fd integer
---@field private input moonherd.ReplInput
---@field private wake fun()
---@field private prompt string
---@field private width integer The prompt's.
---@field private columns integer? Of the screen that the line was drawn on; nil while it is off it.
---@field private asking boolean? A question has the terminal.
---@field private abandoned boolean?
local Keyboard = {}
Keyboard.__index = Keyboard

local STDIN = 0
local STDOUT = 1
local CTRL_C = "\3"
local CTRL_Z = "\26"

---@param session moonherd.ReplSession
---@return moonherd.Keyboard
function Keyboard.new(session)
  os.setlocale("C.UTF-8", "ctype")
  local fd = assert(device.reopen(STDIN))
  local self = setmetatable({
    editor = require("moonherd.core.editor").new(),
    session = session,
    console = session.call.console,
    fd = fd,
    input = Input.new(fd),
    wake = fiber.waker(),
  }, Keyboard)
  session.call.runtime.events:subscribe(function(event)
    self:pause_for_prompt(event.type == "prompt_start")
  end, { "prompt_start", "prompt_finish" })
  return self
end

---@package
---@param asking boolean
function Keyboard:pause_for_prompt(asking)
  self.asking = asking
  if asking then
    self:erase()
    self.editor:release()
  end
  self.wake()
end

---Takes the line off the screen, until the next key is awaited.
---@private
function Keyboard:erase()
  if self.columns then
    -- Terminals wrap their lines afresh when they are resized, so the present width counts.
    local rows = self.editor:cursor_row(self.width, device.size(STDOUT) or 80)
    self.console:erase_from(rows)
    self.columns = nil
    self.wake()
  end
end

---The editor writes to the terminal by itself, so what we wrote must be there first.
---@async
---@private
function Keyboard:draw()
  self.console:settle()
  local columns = device.size(STDOUT)
  if self.columns ~= columns then
    self:erase()
    self.editor:draw()
    self.columns = columns
  end
end

---Leaves the line on the screen as it stands, and goes on below it.
---@async
---@private
---@param mark string
function Keyboard:leave(mark)
  local before, after = self.editor:text()
  self:erase()
  self.console.out:write(self.prompt .. device.clean(before .. after) .. mark .. "\n")
  self.console:settle()
end

---@async
---@private
---@return string? byte
function Keyboard:next_byte()
  while not (self.abandoned or signals.received()) do
    if self.asking then
      fiber.suspend()
    else
      self.session:report_failed_futures()
      self:draw()
      local byte = self.input:take(1)
      if byte == false then
        self.input:wait()
      elseif byte == CTRL_C then
        self.abandoned = true
      elseif byte == CTRL_Z then
        self:leave("^Z")
        self.editor:release()
        uv.kill(0, "sigtstp")
      else
        return byte --[[@as string?]]
      end
    end
  end
end

---@async
---@private
---@param earlier string[]
---@return string? addition
function Keyboard:complete(earlier)
  local completion = require("moonherd.repl.read.completion")
  local before = self.editor:text()
  if not before:find("%S") then -- Indentation, typed or pasted.
    return "  "
  end
  local entry = table.concat(earlier, "\n") .. (earlier[1] and "\n" or "") .. before
  local addition, choices = completion.complete(self.session, entry)
  if addition == "" and choices[2] then
    self:leave("")
    self.console.out:write(completion.listing(choices, self.console.out:size() or 80))
    self:draw()
  end
  return choices[1] and addition
end

---@async
---@param prompt moonherd.ReplPrompt
---@param earlier string[] The entry's lines so far.
---@return string? line
---@return boolean? abandoned
function Keyboard:read_line(prompt, earlier)
  while self.asking and not signals.received() do
    fiber.suspend()
  end
  local console = self.console
  local painted = console.out.paint(prompt.colour, prompt.label) .. prompt.mark
  self.prompt = painted
  console:draw({})
  console:settle()
  self.width = utf8.len(prompt.label .. prompt.mark) or 0
  self.abandoned = false
  self.columns = device.size(STDOUT)
  function console.before_write()
    self:erase()
  end
  local _ <close> = closer(function()
    console.before_write = nil
    self.columns = nil
  end)
  ---@async
  local line = self.editor:read(painted:gsub("\27%[%d*m", "\1%0\1"), function()
    local byte = self:next_byte()
    if not byte then
      self:leave(self.abandoned and "^C" or "")
    end
    return byte
    ---@async
  end, function()
    return self:complete(earlier)
  end)
  if not line and self.columns then -- Ctrl-D.
    self.columns = nil
    console.out:write("\n")
  end
  return line and line:gsub("\n$", ""), self.abandoned
end

---@async
function Keyboard:close()
  self.editor:close()
  self.input:close()
  uv.fs_close(self.fd)
end

return Keyboard

---The standard streams. It keeps live progress below all that is written, holds everything back
---during a prompt, and masks known secrets. Pass a target's text through `output/printable.lua` first.
local Outlet = require("moonherd.io.outlet")
local device = require("moonherd.core.terminal")
local environment = require("moonherd.base.environment")
local known_secrets = require("moonherd.secrets.known")

---@alias moonherd.Colour "bold"|"dim"|"red"|"green"|"yellow"|"cyan"

---@class moonherd.ConsoleStream
---@field fd integer
---@field is_terminal boolean
---@field paint fun(colour: moonherd.Colour, text: string): string
---@field outlet moonherd.Outlet
---@field failure moonherd.WriteFailure? Why some of its text was lost.
---@field discloses boolean? Known secrets are not masked.
---@field private console moonherd.Console
local Stream = {}
Stream.__index = Stream

---@class moonherd.Console
---@field out moonherd.ConsoleStream Results.
---@field err moonherd.ConsoleStream Progress, errors and logs.
---@field marks table<string, string> Signs that the locale can show.
---@field can_draw boolean Whether live progress is possible.
---@field on_failure fun(stream: moonherd.ConsoleStream)?
---@field before_write fun()? Set while a line is edited: it runs before each write, and no progress is drawn.
---@field live string The sequence that draws the present progress.
---@field holding boolean?
local Console = {}
Console.__index = Console

local CODES = { bold = 1, dim = 2, red = 31, green = 32, yellow = 33, cyan = 36 }
-- Erases downwards from the second column. From the top left, tmux would save the screen as history.
local ERASE = "\r\27[C\27[J\r\27[K"
local NO_WRAP = "\27[?7l"
local WRAP = "\27[?7h"

local UNICODE =
  { ok = "✓", failed = "✗", skipped = "○", full = "━", empty = "─", dot = "·" }
local ASCII = { ok = "+", failed = "x", skipped = "o", full = "=", empty = "-", dot = "-" }

---@param colour moonherd.Colour
---@param text string
local function in_colour(colour, text)
  return ("\27[%dm%s\27[0m"):format(CODES[colour], text)
end

---@param text string
local function without_colour(_, text)
  return text
end

---@param color boolean? By default on a terminal, unless `NO_COLOR` is set.
---@return moonherd.Console
function Console.new(color)
  local locale = environment.get("LC_ALL")
    or environment.get("LC_CTYPE")
    or environment.get("LANG")
    or ""
  local capable = environment.get("TERM") ~= "dumb"
  local self = setmetatable({
    marks = locale:lower():find("utf%-?8") and UNICODE or ASCII,
    live = "",
  }, Console)
  for fd, name in ipairs({ "out", "err" }) do
    local is_terminal = device.size(fd) ~= nil
    local painted = color
      or (color == nil and is_terminal and capable and not environment.get("NO_COLOR"))
    local paint = painted and in_colour or without_colour
    local stream = setmetatable(
      { console = self, fd = fd, outlet = Outlet.of(fd), is_terminal = is_terminal, paint = paint },
      Stream
    )
    stream.outlet:on_failure(function(failure)
      stream.failure = failure
      if self.on_failure then
        self.on_failure(stream)
      end
    end)
    self[name] = stream
  end
  self.can_draw = capable and self.err.is_terminal
  return self
end

---@return integer? columns nil if it is not a terminal.
---@return integer? rows
function Stream:size()
  return device.size(self.fd)
end

---After a failure such as a closed pipe, the rest is dropped.
---@param text moonherd.Printable Whole lines. Text in pieces comes from `printable`, and is masked.
function Stream:write(text)
  if type(text) == "string" and not self.discloses then
    text = known_secrets.hide(text)
  end
  self:write_masked(text)
end

---For JSON, whose strings are masked already, and whose syntax must not be.
---@param text moonherd.Printable
function Stream:write_masked(text)
  local console = self.console
  if console.holding then
    return self.outlet:write_later(text)
  elseif console.before_write then
    console.before_write()
  end
  if console.live ~= "" and self.is_terminal and type(text) == "string" then
    text = ERASE .. text .. console.live
  elseif console.live ~= "" then -- A pipe may lead to the same screen.
    console:draw({})
  end
  self.outlet:write(text)
end

---Shows `lines` in place of the last ones. The cursor stays above them, so they can be erased
---whatever is typed and however the window is resized.
---@param lines string[]
function Console:draw(lines)
  local is_busy = self.holding or self.before_write or not self.err.outlet:is_idle()
  local live = ""
  if lines[1] and not is_busy and not device.in_background(self.err.fd) then
    live = ("%s\n%s%s\27[%dA\r"):format(
      NO_WRAP,
      known_secrets.hide(table.concat(lines, "\n")),
      WRAP,
      #lines
    )
  end
  if live ~= self.live then
    self.live = live
    self.err.outlet:write(ERASE .. live)
  end
end

---Erases the terminal on stdout downwards.
---@param rows integer How far above the cursor to start.
function Console:erase_from(rows)
  self.out.outlet:write((rows > 0 and ("\27[%dA"):format(rows) or "") .. ERASE)
end

---Leaves the screen to a prompt.
function Console:hold()
  self:draw({})
  self.holding = true
end

---Writes what came since `hold`.
function Console:release()
  if self.holding and self.before_write then
    self.before_write()
  end
  self.holding = false
  self.out.outlet:release()
  self.err.outlet:release()
end

---Waits until both streams have been written.
---@async
function Console:settle()
  self.out.outlet:settle()
  self.err.outlet:settle()
end

return Console

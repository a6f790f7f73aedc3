---Text that waits to be written, in order. Strings are kept in an Output, which spills to disk.
local results = require("moonherd.core.result")

---A text, or a function that makes one piece by piece, and then gives nil.
---@alias moonherd.Printable string|fun(): string?

---@class moonherd.Backlog
---@field size integer Bytes of the strings.
---@field private sources (fun(): string?)[]
---@field private first integer
---@field private last integer
---@field private open moonherd.Output? Holds the last source's strings, until it is read.
local Backlog = {}
Backlog.__index = Backlog

---@return moonherd.Backlog
function Backlog.new()
  return setmetatable({ size = 0, sources = {}, first = 1, last = 0 }, Backlog)
end

---@return boolean
function Backlog:is_empty()
  return self.first > self.last
end

---@private
---@param output moonherd.Output
---@return fun(): string?
function Backlog:reader_of(output)
  local next_piece
  return function()
    if not next_piece then
      if self.open == output then
        self.open = nil
      end
      local text = results.printed(output, "stdout")
      if type(text) == "string" then
        next_piece = text:gmatch(".+")
      else
        next_piece = text:pieces()
      end
    end
    local piece = next_piece()
    if piece then
      self.size = self.size - #piece
    else
      output:clear()
    end
    return piece
  end
end

---Raises if there is no room for it.
---@param text moonherd.Printable
function Backlog:add(text)
  if type(text) == "function" then
    self.open = nil
    self.last = self.last + 1
    self.sources[self.last] = text
    return
  elseif not self.open then
    local output = results.output()
    self:add(self:reader_of(output))
    self.open = output
  end
  self.open:append("stdout", text)
  self.size = self.size + #text
end

---If making a piece raises, the rest of its text is dropped.
---@return string? piece nil when there is no more.
function Backlog:take()
  while not self:is_empty() do
    local ok, piece = pcall(self.sources[self.first])
    if ok and piece then
      return piece
    end
    self.sources[self.first] = nil
    self.first = self.first + 1
    if not ok then
      error(piece, 0)
    end
  end
end

return Backlog

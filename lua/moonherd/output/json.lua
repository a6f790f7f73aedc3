---Bolt's JSON on stdout. Whatever happens, what has been written ends as one whole document.
local json = require("moonherd.core.json")

---@class moonherd.JsonOutput
---@field private stream moonherd.ConsoleStream
---@field private items integer? How many Results are written, while their list is open.
---@field private ended boolean?
local Json = {}
Json.__index = Json

---@param stream moonherd.ConsoleStream
---@return moonherd.JsonOutput
function Json.new(stream)
  return setmetatable({ stream = stream }, Json)
end

---JSON lets the controls from U+0080 stand as they are, and a terminal would obey them.
---@param value any
---@return string
local function encode(value)
  local text = json.encode(value == nil and json.null or value)
  if not text:find("\xC2", 1, true) then
    return text
  end
  return (
    text:gsub("\xC2([\x80-\x9F])", function(control)
      return ("\\u%04x"):format(control:byte())
    end)
  )
end

---Writes the whole document.
---@param value any
function Json:value(value)
  self.stream:write(encode(value) .. "\n")
  self.ended = true
end

---Begins an action's document.
function Json:open_items()
  self.items = 0
  self.stream:write('{ "items": [\n')
end

---@param result moonherd.Result
function Json:item(result)
  self.stream:write((self.items > 0 and ",\n" or "") .. encode(result) .. "\n")
  self.items = self.items + 1
end

---@param seconds number
function Json:close_items(seconds)
  local ending = '],\n"target_count": %d, "elapsed_time": %d }\n'
  self.stream:write(ending:format(self.items, math.floor(seconds)))
  self.ended = true
end

---Ends the document with the error, unless it has ended.
---@param err moonherd.Error
function Json:error(err)
  if self.ended then
    return
  elseif not self.items then
    return self:value(err)
  end
  self.stream:write('],\n"_error": ' .. encode(err) .. " }\n")
  self.ended = true
end

return Json

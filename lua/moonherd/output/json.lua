---Bolt's JSON on stdout. Whatever happens, what has been written ends as one whole document.
local json = require("moonherd.core.json")
local printable = require("moonherd.output.printable")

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

---Raises before anything is written, if the value is not data.
---@private
---@param before string
---@param value any
---@param after string
function Json:write(before, value, after)
  local text = self.stream.discloses and json.encode(value) .. after
    or printable.json(value, { ending = after })
  if type(text) == "string" then
    self.stream:write_masked(before .. text)
  else
    self.stream:write_masked(before)
    self.stream:write_masked(text)
  end
end

---Writes the whole document.
---@param value any
function Json:value(value)
  self:write("", value == nil and json.null or value, "\n")
  self.ended = true
end

---Begins an action's document.
function Json:open_items()
  self.items = 0
  self.stream:write_masked('{ "items": [\n')
end

---@param result moonherd.Result
function Json:item(result)
  self:write(self.items > 0 and ",\n" or "", result, "\n")
  self.items = self.items + 1
end

---@param seconds number
function Json:close_items(seconds)
  local ending = '],\n"target_count": %d, "elapsed_time": %d }\n'
  self.stream:write_masked(ending:format(self.items, math.floor(seconds)))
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
  self:write('],\n"_error": ', err, " }\n")
  self.ended = true
end

return Json

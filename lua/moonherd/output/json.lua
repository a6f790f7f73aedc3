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

---Writes the whole document.
---@param value any
function Json:value(value)
  self.stream:write(json.encode(value == nil and json.null or value) .. "\n")
  self.ended = true
end

---Begins an action's document.
function Json:open_items()
  self.items = 0
  self.stream:write('{ "items": [\n')
end

---@param result moonherd.Result
function Json:item(result)
  self.stream:write((self.items > 0 and ",\n" or "") .. json.encode(result) .. "\n")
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
  self.stream:write('],\n"_error": ' .. json.encode(err) .. " }\n")
  self.ended = true
end

return Json

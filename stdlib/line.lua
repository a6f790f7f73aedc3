local herd = require("moonherd")
local library = require("moonherd.stdlib.support.library")
local lines = require("moonherd.stdlib.support.lines")
local paths = require("moonherd.stdlib.support.paths")
local rules = require("moonherd.stdlib.support.rules")

---@param list string[]
---@param pattern string?
---@return integer? index Of the last line that matches.
local function last_match(list, pattern)
  for index = pattern and #list or 0, 1, -1 do
    if
      list[index]:find(pattern --[[@as string]])
    then
      return index
    end
  end
end

---@param want table
---@param text string
---@return string edited
local function without_line(want, text)
  return lines.rewrite(text, function(line)
    if line == want.line or not want.line and line:find(want.match) then
      return false
    end
  end)
end

---@param want table
---@param text string
---@return string edited
---@return boolean existed Whether the line, or one that it replaces, was there.
local function with_line(want, text)
  local list = lines.split(text)
  local present = false
  for _, line in ipairs(list) do
    present = present or line == want.line
  end
  local replaced = last_match(list, want.match)
  if present and not (replaced and want.line:find(want.match)) then
    return text, true
  end
  local edited = lines.rewrite(text, function(_, index)
    return index == replaced and want.line or nil
  end, not replaced and want.line or nil, last_match(list, want.after))
  return edited, replaced ~= nil
end

return herd.resource({
  name = "line",
  key = "path",
  properties = {
    path = paths.PATH,
    line = { type = "Optional[String]", sensitive = true, replace = true },
    match = "Optional[String[1]]",
    after = "Optional[String[1]]",
    create = "Optional[Boolean]",
    backup = "Optional[Boolean]",
    validate = "Optional[String[1]]",
    diff = "Optional[Boolean]",
  },
  library = library("paths"),
  touches = paths.touches,

  check = function(want)
    if not (want.line or want.absent and want.match) then
      return "'line' is missing"
    end
    for name, pattern in pairs({ match = want.match, after = want.after }) do
      if pattern:gsub("%%.", ""):find("[\\|]") then
        return ("'%s' is a Lua pattern: write %%s for \\s, and %%\\ or %%| for those signs"):format(
          name
        )
      end
    end
    return rules.one_line(want, "line") or paths.check_writing(want)
  end,

  prepare = function(want)
    want.default_mode = type(want.line) == "table" and "0600" or nil -- It is a secret.
  end,

  title = function(want)
    return ("%s: %s"):format(want.path, want.match or want.line)
  end,

  identity = function(want)
    return "line:" .. want.path .. "\n" .. (want.match or want.line)
  end,

  file = function(want)
    return want.path, true
  end,

  read = function(want, found)
    local file = lines.read(found)
    if want.absent then
      local text = without_line(want, file.text)
      return { file = file, text = text, exists = text ~= file.text }
    elseif not (file.exists or want.create) then
      error("the file does not exist; set create = true to make it", 0)
    end
    paths.need_parent(want.path, file)
    local text, existed = with_line(want, file.text)
    return { file = file, text = text, exists = existed }
  end,

  diff = function(want, have)
    return { content = lines.change(want, have.file, have.text) }
  end,

  change = function(want, have)
    return lines.write(want.path, want, have.file, have.text)
  end,

  predict = function(want, have)
    local gone = want.create and have.text == ""
    return not gone and lines.predict(want, have.file, have.text) or nil
  end,

  remove = function(want, have)
    local script, input = lines.shrink(want.path, want, have.file, have.text, want.create)
    return script,
      { input = input, changes = { content = lines.change(want, have.file, have.text) } }
  end,
})

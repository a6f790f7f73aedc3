local edits = require("moonherd.stdlib.support.edits")
local lines = require("moonherd.stdlib.support.lines")
local markers = require("moonherd.stdlib.support.markers")
local rules = require("moonherd.stdlib.support.rules")

---@param want table
---@return string[] block Its lines, with the markers.
local function lines_of(want)
  local block = lines.split(want.content)
  table.insert(block, 1, markers.write(want, "BEGIN"))
  table.insert(block, markers.write(want, "END"))
  return block
end

---@param content any Text, which may be a secret.
---@return string? mistake
local function check_content(content)
  local text = type(content) == "string" and content or content:unwrap()
  for index, line in ipairs((lines.split(text))) do
    if markers.read(line) then
      return ("line %d of 'content' would be taken for a block's marker"):format(index)
    end
  end
end

return edits.define({
  name = "block",
  properties = {
    name = { type = "String[1]", replace = true },
    content = { type = "Optional[String]", sensitive = true, content = true },
    comment = { type = "String[1]", default = "#" },
    comment_end = "Optional[String[1]]",
  },

  check = function(want)
    if not (want.content or want.absent) then
      return "'content' is missing"
    elseif want.name:find('"') then
      return "'name' cannot hold a double quote"
    end
    return rules.one_line(want, "name", "comment", "comment_end")
      or want.content and check_content(want.content)
  end,

  prepare = function(want)
    want.default_mode = type(want.content) == "table" and "0600" or nil -- It is a secret.
  end,

  title = function(want)
    return ("%s: %s"):format(want.path, want.name)
  end,

  identity = function(want)
    return "block:" .. want.path .. "\n" .. want.name
  end,

  with = function(want, text)
    local list = lines.split(text)
    local block = lines_of(want)
    local first, last = markers.find(list, want.name)
    if not (first and last) then
      return edits.insert(want, text, block), false
    elseif table.concat(list, "\n", first, last) == table.concat(block, "\n") then
      return text, true
    end
    return lines.splice(text, first, last, block), true
  end,

  without = function(want, text)
    local first, last = markers.find(lines.split(text), want.name)
    return first and last and lines.splice(text, first, last, {}) or text
  end,
})

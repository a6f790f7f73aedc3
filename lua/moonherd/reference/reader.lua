---Reads the LuaCATS annotations of one source file.
local trim = require("moonherd.base.text").trim

local M = {}

---A field, a parameter, a returned value or a function.
---@class moonherd.Member
---@field name string
---@field type string
---@field text string
---@field hidden boolean?
---@field params moonherd.Member[]? Only a function has these.
---@field returns moonherd.Member[]?
---@field is_method boolean?
---@field file string? Where it is defined, below `moonherd/`.
---@field line integer?
---@field area string? What that file says of itself.

---A class, or with `type` an alias.
---@class moonherd.Definition
---@field name string
---@field text string
---@field type string?
---@field parents string[]
---@field members moonherd.Member[]

local NESTING = { ["("] = 1, ["["] = 1, ["{"] = 1, ["<"] = 1 }
for closing in (")]}>"):gmatch(".") do
  NESTING[closing] = -1
end

---A type ends at the first space outside brackets and quotes that does not follow `async`,
---`:` or `,`.
---@param text string
---@return string type
---@return string rest
local function split_type(text)
  local depth = 0
  local quoted = false
  for at, char in text:gmatch('()([][(){}<>" ])') do
    depth = depth + (NESTING[char] or 0)
    quoted = quoted ~= (char == '"')
    local so_far = char == " " and depth == 0 and not quoted and text:sub(1, at - 1)
    if so_far and not (so_far:find("[:,|]$") or so_far:find("async$")) then
      return so_far, trim(text:sub(#so_far + 1))
    end
  end
  return text, ""
end

---@param text string A name, a type, and a description.
---@return moonherd.Member
local function named(text)
  local name, rest = split_type(text)
  local type, description = split_type(rest)
  if name:find("%?$") then
    name = name:sub(1, -2)
    type = type .. "?"
  end
  return { name = name, type = type, text = description }
end

local VISIBILITIES = { public = false, private = true, protected = true, package = true }

---What the comment above a statement has said so far.
---@class moonherd.Comment: moonherd.Member
---@field class moonherd.Definition?

---@return moonherd.Comment
local function new_comment()
  return { name = "", type = "any", text = "", params = {}, returns = {} }
end

---@param definitions table<string, moonherd.Definition>
---@param name string
---@param comment moonherd.Comment Its text is used up.
---@return moonherd.Definition
local function define(definitions, name, comment)
  local it = definitions[name] or { name = name, text = "", parents = {}, members = {} }
  definitions[name] = it
  -- A class is opened again wherever it gets more members, and described where it gets its fields.
  it.text = it.text == "" and comment.text or it.text
  comment.text = ""
  return it
end

---@type table<string, fun(comment: moonherd.Comment, rest: string, definitions: table)>
local TAGS = {}

function TAGS.class(comment, rest, definitions)
  local name, parents = rest:gsub("^%(exact%) ", ""):match("^([%w_.]+):?(.*)")
  comment.class = define(definitions, name, comment)
  for parent in parents:gmatch("[%w_.]+") do
    table.insert(comment.class.parents, parent)
  end
end

function TAGS.alias(comment, rest, definitions)
  local alias = named(rest)
  local it = define(definitions, alias.name, comment)
  it.type = alias.type
  it.text = trim(it.text .. " " .. alias.text)
end

function TAGS.field(comment, rest)
  local word, after = rest:match("^(%a+) (%S+ .*)")
  -- As in `package moonherd.ResourceType`, such a word may be the field's own name.
  local is_visibility = VISIBILITIES[word] ~= nil and after:find("^[%w_]+%?? ")
  local field = named(is_visibility and after or rest)
  field.hidden = is_visibility and VISIBILITIES[word]
  table.insert(comment.class and comment.class.members or {}, field)
end

function TAGS.param(comment, rest)
  table.insert(comment.params, named(rest))
end

TAGS["return"] = function(comment, rest)
  local type, after = split_type(rest)
  local name, description = after:match("^(%S*)%s*(.*)")
  table.insert(comment.returns, { name = name, type = type, text = description })
end

function TAGS.type(comment, rest)
  comment.type = split_type(rest)
end

function TAGS.private(comment)
  comment.hidden = true
end
TAGS.protected = TAGS.private
TAGS.package = TAGS.private

---Makes a function of a value whose type is a method's.
---@param member moonherd.Member
local function unfold_method(member)
  local params, returned = member.type:match("fun%(self: [%w_.]+,? ?(.-)%):? ?([^()]*)$")
  member.params = params and {}
  member.returns = params and {}
  member.is_method = params ~= nil
  while params and params ~= "" do
    local name, rest = params:match("^([%w_.]+): (.*)")
    local type, more = rest:match("^(.-), ([%w_.]+: .*)")
    table.insert(member.params, { name = name, type = type or rest, text = "" })
    params = more
  end
  if returned and returned ~= "" then
    member.returns[1] = { name = "", type = returned, text = "" }
  end
end

---@param comment moonherd.Comment
---@param code string The line below it.
---@param owners table<string, moonherd.Definition> The file's variables that hold a class.
local function attach(comment, code, owners)
  if comment.class then
    owners[code:match("^local ([%w_]+)") or ""] = comment.class
    return
  end
  local owner, separator, name = code:match("^function ([%w_]+)([.:])([%w_.]+)")
  if owner then
    comment.type = "function"
    comment.is_method = separator == ":"
  else
    owner, name = code:match("^([%w_]+)%.([%w_]+) = ")
    unfold_method(comment)
  end
  if owners[owner] then
    comment.name = name
    table.insert(owners[owner].members, comment)
  end
end

---Adds what the file defines.
---@param definitions table<string, moonherd.Definition>
---@param source string
---@param file string
function M.read(definitions, source, file)
  local owners = {}
  local number = 0
  local comment
  local area = source:match("^%-%-%-([^@\n][^\n]*)")
  for line in (source .. "\n"):gmatch("([^\n]*)\n") do
    number = number + 1
    if line:sub(1, 3) == "---" then
      comment = comment or new_comment()
      local tag, rest = line:match("^%-%-%-@(%a+)%s*(.*)")
      if not tag then
        comment.text = trim(comment.text .. " " .. line:sub(4))
      elseif TAGS[tag] then
        TAGS[tag](comment, rest, definitions)
      end
    elseif comment then
      comment.file = file
      comment.line = number
      comment.area = area
      attach(comment, line, owners)
      comment = nil
    end
  end
end

return M

---What arguments bring with them: `@FILE`, `-`, and parameters.
local files = require("moonherd.base.files")
local flags = require("moonherd.cli.parse.flags")
local kinds = require("moonherd.cli.parse.kinds")
local parser = require("moonherd.cli.parse.parser")
local tables = require("moonherd.base.tables")

local M = {}

---@type moonherd.Flag
M.PARAMS = {
  name = "params",
  value = "JSON",
  indirect = true,
  secret = true,
  help = "The parameters as a JSON object; or @FILE, or -",
}

local ASSIGNMENTS = "name=value"
local STDIN_MEBIBYTES = 64

---@param complete moonherd.Completion
---@return moonherd.Argument argument It is secret, as only the task or plan knows which values are.
function M.assignments(complete)
  return { name = ASSIGNMENTS, optional = true, many = true, secret = "values", complete = complete }
end

---As `files.read_text`. Not through /dev/stdin, which cannot be opened if it is a socket.
---@return string
local function read_stdin()
  local pieces = {}
  for piece in io.stdin:lines(1 << 20) do
    pieces[#pieces + 1] = piece
    if #pieces > STDIN_MEBIBYTES then
      parser.refuse("Could not read stdin: it is larger than %d bytes", STDIN_MEBIBYTES << 20)
    end
  end
  return files.to_text(table.concat(pieces))
end

---@param word string
---@return string
local function read(word)
  if word == "-" then
    return read_stdin()
  elseif word:find("^@.") then
    return files.read_text(files.expand(word:sub(2)))
  end
  return word
end

---Replaces `@FILE` and `-` by the text, wherever they are allowed.
---@param call moonherd.Call
function M.resolve(call)
  local from_stdin = tables.filter(call.tokens, function(token)
    return token.value == "-" and (token.flag or token.argument or {}).indirect
  end)
  if from_stdin[2] then
    call.refuse("Only one argument can be read from stdin.")
  end
  ---@param declared moonherd.Flag|moonherd.Argument
  ---@param word string
  local function text_of(declared, word)
    local text = read(word)
    if declared.complete == "targets" and text ~= word then -- A list of hosts may have comments.
      text = ("\n" .. text):gsub("%s#[^\n]*", "\n"):sub(2)
    end
    if parser.is_blank(text) then
      local source = word == "-" and "stdin" or word:sub(2)
      call.refuse("Nothing was found for the %s in %s: it is empty.", declared.name, source)
    end
    return text
  end
  ---@param list (moonherd.Flag|moonherd.Argument)[]
  ---@param values table<string, any>
  local function resolve_all(list, values)
    for _, declared in ipairs(list) do
      local key = flags.key(declared)
      local given = declared.indirect and values[key]
      if given and declared.many then
        values[key] = tables.map(given, function(word)
          return text_of(declared, word)
        end)
      elseif given then
        values[key] = text_of(declared, given)
      end
    end
  end
  resolve_all(flags.of(call.command), call.flags)
  resolve_all(call.command.arguments or {}, call.arguments)
end

---Refuses a name that is given two values, since one of them would be dropped.
---@param assignments { name: string, value: any }[]
---@param noun string What the error calls a name, such as "label".
---@return table<string, any>
function M.to_map(assignments, noun)
  local map = {}
  for _, it in ipairs(assignments) do
    if map[it.name] ~= nil and map[it.name] ~= it.value then
      parser.refuse("The %s '%s' is given twice.", noun, it.name)
    end
    map[it.name] = it.value
  end
  return map
end

---The parameters of a command that declares `PARAMS` and `assignments`.
---@param call moonherd.Call
---@param coerce fun(texts: table<string, string>): table Gives `name=value` words their types.
---@return table<string, any>
function M.parameters(call, coerce)
  local words = call.arguments[ASSIGNMENTS]
  local text = call.flags.params
  if words and text then
    call.refuse("Give parameters as name=value or with --params, not both.")
  elseif text then
    local params, why = require("moonherd.core.json").decode(text)
    if params == nil or not text:find("^%s*{") then
      -- The parser's own message goes on to quote the text, which may be a secret.
      local place = why and ": " .. why:gsub(" near .*", "") or "."
      local given = tables.filter(call.tokens, function(token)
        return token.flag == M.PARAMS
      end)
      local file = tostring(given[#given].value):match("^@(.*)")
      call.refuse("%s must be a JSON object%s", file or "--params", place)
    end
    return params
  end
  local assignments = tables.map(words or {}, function(word, i)
    return kinds.assignment.read(word)
      or call.refuse("Parameter %d is not of the form name=value.", i)
  end)
  return coerce(M.to_map(assignments, "parameter"))
end

return M

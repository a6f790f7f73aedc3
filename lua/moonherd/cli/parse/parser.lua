---Reads a command line by Bolt's rules: flags go anywhere, may be shortened, and end at `--`.
local commands = require("moonherd.cli.commands")
local errors = require("moonherd.base.errors")
local flags = require("moonherd.cli.parse.flags")
local tables = require("moonherd.base.tables")

local M = {}

---One flag with its value, or one other word.
---@class moonherd.Token
---@field first integer Where it starts among the arguments.
---@field last integer The argument that holds its value.
---@field from integer The byte of that argument at which the value starts.
---@field value (string|boolean)?
---@field flag moonherd.Flag?
---@field unknown string? The spelling of a flag that is unknown or ambiguous.
---@field argument moonherd.Argument?

---@class moonherd.CommandLine
---@field args string[]
---@field tokens moonherd.Token[]
---@field command moonherd.CliCommand
---@field flags table<string, any> By name, with `_` for `-`.
---@field arguments table<string, any> By name.

---@param format string
---@param ... any
---@return any never
function M.refuse(format, ...)
  error(errors.new("bolt/cli-error", format:format(...)))
end

---@param name string
---@param known table
---@return string
local function hint(name, known)
  return require("moonherd.base.suggest").hint(name, known)
end

---@param spellings table<string, moonherd.Flag>
---@param name string
---@return string[] completions
local function starting_with(spellings, name)
  return tables.filter(tables.sorted_keys(spellings), function(spelling)
    return name:find("^%-%-.") and spelling:sub(1, #name) == name
  end)
end

---@param args string[]
---@param index integer
---@param spellings table<string, moonherd.Flag>
---@return moonherd.Token
local function read_flag(args, index, spellings)
  local word = args[index]
  local name = word:match("^%-%-[^=]*") or word:sub(1, 2)
  local from = #name + (name:find("^%-%-") and 2 or 1)
  local token = { first = index, last = index, from = from }
  local candidates = spellings[name] and { name } or starting_with(spellings, name)
  if #candidates ~= 1 then
    token.unknown = name
    return token
  end
  token.flag = spellings[candidates[1]]
  if #word > #name then
    token.value = word:sub(from)
  elseif token.flag.value then
    token.value = args[index + 1]
    token.last = index + 1
    token.from = 1
  else
    token.value = candidates[1] ~= "--no-" .. token.flag.name
  end
  return token
end

---@param args string[]
---@param command moonherd.CliCommand?
---@return moonherd.Token[] tokens
---@return moonherd.Token[] words Those that are not flags.
function M.scan(args, command)
  local spellings = flags.spellings(command)
  local tokens = {}
  local words = {}
  local index = 1
  local ended = false
  while args[index] do
    local token = { first = index, last = index, from = 1, value = args[index] }
    if not ended and args[index] == "--" then
      token.value = nil
      ended = true
    elseif not ended and args[index]:find("^%-.") then
      token = read_flag(args, index, spellings)
    else
      words[#words + 1] = token
    end
    tokens[#tokens + 1] = token
    index = token.last + 1
  end
  return tokens, words
end

---Looks for the command's words. Its own flags are not known yet, so their values are skipped.
---@param args string[]
---@return moonherd.CliCommand? command A family, if no action of it is named.
---@return string? unknown_word The word that stands where a command or an action should.
function M.find_command(args)
  local tokens = M.scan(args)
  local found
  for i, token in ipairs(tokens) do
    local word = not token.flag and token.value --[[@as string]]
    local command = word and commands.find(word, found)
    if command and not command.actions then
      return command
    elseif command then
      found = command
    elseif word and not (i > 1 and tokens[i - 1].unknown) then
      return found, word
    end
  end
  return found
end

---@param token moonherd.Token
---@return integer? from Where the secret in the token's value starts.
function M.secret_start(token)
  local value = token.value
  local declared = token.flag or token.argument
  if type(value) ~= "string" then
    return nil
  elseif declared and declared.secret then
    return declared.secret == "values" and value:match("=()") or 1
  end
  return value:match("%f[^%s,/\0][^:/@%s,]*:()[^/%s,]*@") or value:match("^%w+://[^:/@]*:()[^,]*@")
end

---Gives each word that follows the command's own its argument.
---@param command moonherd.CliCommand
---@param words moonherd.Token[]
function M.assign(command, words)
  local declared = command.arguments or {}
  local rest = declared[#declared] and declared[#declared].many and declared[#declared] or nil
  for i = #command.words + 1, #words do
    words[i].argument = declared[i - #command.words] or rest
  end
end

---@param token moonherd.Token
---@param command moonherd.CliCommand
local function refuse_flag(token, command)
  local name = assert(token.unknown)
  local spellings = flags.spellings(command)
  local candidates = starting_with(spellings, name)
  if candidates[2] then
    M.refuse("'%s' could be %s.", name, table.concat(candidates, " or "))
  elseif commands.UNSUPPORTED[name] then
    M.refuse("'%s' %s", name, commands.UNSUPPORTED[name])
  end
  M.refuse(
    "Unknown argument '%s'.%s See '%s --help'.",
    name,
    #name > 2 and hint(name, spellings) or "",
    command.title
  )
end

---Whether it has only spaces and commas, as when shell variables were unset.
---@param text string
---@return boolean
function M.is_blank(text)
  return not text:find("[^%s,]")
end

---@param token moonherd.Token
---@return any
local function flag_value(token)
  local flag = assert(token.flag)
  local value = token.value --[[@as string]]
  if value == nil then
    M.refuse("--%s needs a value: %s.", flag.name, flag.value)
  elseif not flag.value and type(value) == "string" then
    M.refuse("--%s takes no value.", flag.name)
  elseif flag.value and not flag.may_be_blank and M.is_blank(value) then
    M.refuse("--%s is blank. It needs a value: %s.", flag.name, flag.value)
  elseif flag.choices and not tables.set(flag.choices)[value] then
    local choices = table.concat(flag.choices, ", ")
    M.refuse(
      "--%s takes one of %s, not '%s'.%s",
      flag.name,
      choices,
      value,
      hint(value, flag.choices)
    )
  elseif flag.kind then
    return flag.kind.read(value) or M.refuse("--%s takes %s.", flag.name, flag.kind.name)
  end
  return value
end

---@param values table<string, any>
---@param declared moonherd.Flag|moonherd.Argument
---@param value any
function M.store(values, declared, value)
  local key = flags.key(declared)
  values[key] = declared.many and tables.extend(values[key] or {}, { value }) or value
end

---@param values table<string, any>
---@param flag moonherd.Flag
---@param value any
local function store_flag(values, flag, value)
  local earlier = values[flags.key(flag)]
  if flag.value and not flag.many and earlier ~= nil and earlier ~= value then
    M.refuse("--%s is given twice. Give it once.", flag.name)
  end
  M.store(values, flag, value)
end

---@param family moonherd.CliCommand?
---@param word string?
function M.refuse_command(family, word)
  local name = family and word and family.name .. " " .. word or word
  if commands.UNSUPPORTED[name] then
    M.refuse("'%s' %s", name, commands.UNSUPPORTED[name])
  elseif not family then
    local nearest = hint(word --[[@as string]], commands.NAMES)
    M.refuse("'%s' is not a moonherd command.%s See 'moonherd help'.", word, nearest)
  end
  ---@cast family -nil
  local actions = tables.pluck(family.actions, "name")
  local problem = word and ("'%s' is not a moonherd command.%s "):format(name, hint(word, actions))
  M.refuse("%s'%s' needs one of: %s.", problem or "", family.title, table.concat(actions, ", "))
end

---@param line moonherd.CommandLine
---@param words moonherd.Token[]
local function read_arguments(line, words)
  local command = line.command
  for i = #command.words + 1, #words do
    local argument = words[i].argument
    if not argument then
      M.refuse("Too many arguments: quote what holds spaces. See '%s --help'.", command.title)
    elseif
      not argument.may_be_blank and M.is_blank(words[i].value --[[@as string]])
    then
      M.refuse("The %s is empty.", argument.name)
    end
    M.store(line.arguments, argument --[[@as moonherd.Argument]], words[i].value)
  end
  for i, argument in ipairs(command.arguments or {}) do
    if not argument.optional and not words[#command.words + i] then
      M.refuse("The %s is missing. See '%s --help'.", argument.name, command.title)
    end
  end
end

---@param line moonherd.CommandLine
local function refuse_ignored_flags(line)
  local command = line.command
  local accepted = flags.accepted(line.command)
  for _, token in ipairs(line.tokens) do
    local flag = token.flag
    if flag and not accepted[flag] then
      local why = (command.refusals or {})[flag.name] or "it would have no effect"
      M.refuse("'%s' does not take --%s: %s.", command.title, flag.name, why)
    elseif flag and flag.needs and not line.flags[flags.key({ name = flag.needs })] then
      M.refuse("--%s needs --%s.", flag.name, flag.needs)
    end
  end
end

---Raises `bolt/cli-error` for bad usage, but only after the secrets are wiped.
---@param args string[]
---@param conceal fun(index: integer, from: integer?)
---@return moonherd.CommandLine
function M.parse(args, conceal)
  local found, unknown_word = M.find_command(args)
  local command = found or commands.find("help") --[[@as moonherd.CliCommand]]
  local tokens, words = M.scan(args, command)
  M.assign(command, words)
  for _, token in ipairs(tokens) do
    local start = M.secret_start(token)
    if start then
      conceal(token.last, token.from + start - 1)
    end
  end
  if unknown_word then
    M.refuse_command(found, unknown_word)
  end

  local line = { args = args, tokens = tokens, command = command, flags = {}, arguments = {} }
  for _, token in ipairs(tokens) do
    if token.unknown then
      refuse_flag(token, command)
    elseif token.flag then
      store_flag(line.flags, token.flag, flag_value(token))
    end
  end
  if line.flags.help or line.flags.version or not found then
    line.command = commands.find("help")
    line.arguments = { command = found and found.words }
  elseif command.actions then
    M.refuse_command(command)
  else
    read_arguments(line, words)
    refuse_ignored_flags(line)
  end
  return line
end

return M

---Hands a task its parameters: as JSON on stdin, as PT_ variables, or as PowerShell's arguments.
local errors = require("moonherd.base.errors")
local json = require("moonherd.core.json")
local sensitive = require("moonherd.secrets.sensitive")
local tables = require("moonherd.base.tables")

local M = {}

-- Linux takes 128 KiB for one variable; macOS and the BSDs take 256 KiB or more for them all.
local LARGEST_VARIABLE = (128 << 10) - 1
local LARGEST_ENVIRONMENT = 240 << 10
local PIECE = 64 << 10

---@param variable string
---@param text string
---@param room integer What the environment can still take.
---@return string? why_not
local function why_unfit(variable, text, room)
  if variable:find("[^%w_]") then
    return "its name cannot be a variable's"
  elseif text:find("\0", 1, true) then
    return "it holds a NUL byte"
  elseif #variable + 1 + #text > math.min(LARGEST_VARIABLE, room) then
    return ("at %d bytes it is too large"):format(#text)
  end
end

---Whether any of the files names the variable, or goes through all that start with "PT_".
---@param program moonherd.Program
---@param variable string
---@return boolean
local function may_read(program, variable)
  for _, file in ipairs(program.files) do
    if file.content:find(variable, 1, true) or file.content:find("PT_%f[^%w_]") then
      return true
    end
  end
  return false
end

---A parameter that no variable can hold is left to stdin, if the task gets that too. But a task
---that might read the variable fails, as it would take the parameter for missing.
---@param texts table<string, string>
---@param program moonherd.Program
---@param has_stdin boolean
---@return table<string, string>
local function environment(texts, program, has_stdin)
  local names = tables.sorted_keys(texts)
  table.sort(names, function(a, b)
    return #texts[a] < #texts[b]
  end)
  local env = {}
  local room = LARGEST_ENVIRONMENT
  for _, name in ipairs(names) do
    local variable = "PT_" .. name
    local text = texts[name]
    local why_not = why_unfit(variable, text, room)
    if not why_not then
      env[variable] = text
      room = room - #variable - #text - 2
    elseif not has_stdin or may_read(program, variable) then
      local msg = "The parameter '%s' cannot be passed in the environment: %s. "
        .. "Have the task read JSON from stdin, and set its input_method to 'stdin'"
      error(
        errors.new("moonherd/task-input-error", msg:format(name, why_not), { parameter = name })
      )
    end
  end
  return env
end

---Parameters in the forms that tasks take. They may be large, so targets that have the same share these.
---@class moonherd.TaskInput
---@field values table<string, any> With their secrets open.
---@field json string?
---@field texts table<string, string>?

---@param values table<string, any>
---@return moonherd.TaskInput
function M.new(values)
  return { values = sensitive.reveal(values) }
end

---Joins two JSON objects. A large shared one is sent in pieces, so that no target copies it.
---@param shared string An object that is not empty.
---@param own table<string, any>
---@return moonherd.Input
local function joined(shared, own)
  if not next(own) then
    return shared
  end
  local ending = "," .. json.encode(own):sub(2)
  local sent = 0
  if #shared <= PIECE then
    return shared:sub(1, -2) .. ending
  end
  local function read()
    local from = sent + 1
    sent = sent + PIECE
    if from <= #shared then
      return sent < #shared and shared:sub(from, sent) or shared:sub(from, -2) .. ending
    end
  end
  return { read = read }
end

---@param value any
---@return string
local function as_text(value)
  return type(value) == "string" and value or json.encode(value)
end

---Fills in the job's `stdin` and `env`, or the program's `named_arguments`.
---@param method moonherd.InputMethod
---@param input moonherd.TaskInput
---@param own table<string, any> What only this target gets.
---@param program moonherd.Program
---@param job moonherd.Job
function M.deliver(method, input, own, program, job)
  own = sensitive.reveal(own)
  if method == "powershell" then
    program.named_arguments = tables.merge(input.values, own)
    return
  end
  if method ~= "environment" then
    input.json = input.json or json.encode(input.values)
    job.stdin = joined(input.json, own)
  end
  if method ~= "stdin" then
    input.texts = input.texts or tables.convert(input.values, as_text)
    local texts = tables.merge(input.texts, tables.convert(own, as_text))
    job.env = tables.merge(job.env, environment(texts, program, method == "both"))
  end
end

return M

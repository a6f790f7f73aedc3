---Makes a task's value and error of what it printed.
local errors = require("moonherd.base.errors")
local json = require("moonherd.core.json")
local results = require("moonherd.core.result")
local sensitive = require("moonherd.secrets.sensitive")

local M = {}

---@param msg string
---@param details table?
---@return moonherd.Error
local function task_error(msg, details)
  return errors.new("puppetlabs.tasks/task-error", msg, details, "TASK_ERROR")
end

---@param value any
---@return boolean
local function is_object(value)
  return type(value) == "table" and not json.is_array(value)
end

---@param stdout string
---@return integer? first Of the first line that starts with "{".
local function object_start(stdout)
  return stdout:match("^%s*(){") or stdout:match("\n(){")
end

---Stray lines around the object do not cost a task its result, or hide its `_error`. The text is
---then also in `_output`, where Bolt has it.
---@param stdout string
---@return table value
local function parse(stdout)
  local text = stdout:find("^\u{FEFF}") and stdout:sub(4) or stdout -- PowerShell writes one.
  local first = object_start(text)
  local after = (text .. "\n"):match("^.*}()[ \t\r]*\n")
  local value = first and after and json.decode(text:sub(first, after - 1))
  if not is_object(value) then
    return { _output = stdout }
  end
  local stray = text:sub(1, first - 1) .. text:sub(after)
  if stray:find("%S") and value._output == nil then
    value._output = value._sensitive == nil and stdout or stray
  end
  return value
end

---@param given any A task's `_error`.
---@return moonherd.Error
local function error_of(given)
  if not is_object(given) or type(given.msg) ~= "string" then
    local msg = "Invalid error returned from task: _error must be an object with a msg"
    return errors.new("bolt/invalid-task-error", msg, { original_error = given })
  end
  local kind = type(given.kind) == "string" and given.kind or "bolt/error"
  local details = given.details
  if not is_object(details) then
    details = { value = details ~= json.null and details or nil }
  end
  local err = errors.new(kind, given.msg, details)
  for key, value in pairs(given) do
    err[key] = err[key] or value
  end
  return err
end

---@param code integer
---@param stdout string
---@param stderr string
---@return moonherd.Error
local function exit_error(code, stdout, stderr)
  local msg = ("The task failed with exit code %d"):format(code)
  local details = { exit_code = code }
  if stdout ~= "" then
    details.stderr = stderr ~= "" and stderr or nil
  elseif stderr ~= "" then
    msg = ("%s and no stdout, but stderr contained:\n%s"):format(msg, stderr)
  else
    msg = msg .. " and no output"
  end
  return task_error(msg, details)
end

---For a value that is already data, such as an orchestrator's.
---@param value table It is changed.
---@return moonherd.Outcome
function M.of_value(value)
  local err = value._error ~= nil and error_of(value._error) or nil
  value._error = nil
  if value._sensitive ~= nil then
    value._sensitive = sensitive.new(value._sensitive)
  end
  return { value = value, error = err }
end

local SENSITIVE_KEY = '"_sensitive"'

---@param text moonherd.Text
---@return boolean
local function names_sensitive(text)
  if type(text) == "string" then
    return text:find(SENSITIVE_KEY, 1, true) ~= nil
  end
  local tail = ""
  for piece in text:pieces() do
    if names_sensitive(tail .. piece) then
      return true
    end
    tail = piece:sub(-#SENSITIVE_KEY)
  end
  return false
end

---@param output moonherd.Output
---@return moonherd.Output output Without stdout if that names `_sensitive`, even in broken JSON.
function M.without_secrets(output)
  if names_sensitive(results.printed(output, "stdout")) then
    return results.output():append("stderr", output:stderr())
  end
  return output
end

---@param ran moonherd.Outcome From `Shell:execute`.
---@param secret boolean? All of the output is sensitive.
---@return moonherd.Outcome
function M.of_process(ran, secret)
  if not ran.output then
    return ran
  end
  local stdout = ran.output:stdout()
  local stderr = ran.output:stderr()
  local code = ran.exit_code
  local valid = utf8.len(stdout) ~= nil
  local value = valid and parse(stdout) or {}
  if code ~= 0 and value._error == json.null then
    value._error = nil
  end
  local outcome = M.of_value(value)
  outcome.exit_code = code
  outcome.output = M.without_secrets(ran.output)
  if ran.error or not valid then
    outcome.error = ran.error or task_error("The task result contained invalid UTF-8 on stdout")
  elseif code ~= 0 and not outcome.error then
    local shown = secret and stderr ~= "" and sensitive.PLACEHOLDER or stderr
    outcome.error = exit_error(code --[[@as integer]], stdout, shown)
  elseif secret and outcome.error then
    local whole = { error = sensitive.new(outcome.error) }
    outcome.error = errors.new(outcome.error.kind, "The task's error is sensitive", whole)
  end
  if secret or (outcome.output ~= ran.output and value._output == stdout) then
    for key, item in pairs(value) do
      value[key] = sensitive.new(item)
    end
  elseif value._output == stdout then -- The Result reads it from the output when it is asked to.
    value._output = results.printed(outcome.output, "stdout")
  end
  return outcome
end

return M

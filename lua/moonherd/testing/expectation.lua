---One expected or allowed action: which calls it matches, and how it answers them.
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local options = require("moonherd.schema.options")
local sensitive = require("moonherd.secrets.sensitive")
local tables = require("moonherd.base.tables")
local text = require("moonherd.base.text")

local M = {}

---The exact text, a command's words, or a test such as `testing.matching(pattern)`.
---@alias moonherd.Subject string|string[]|fun(subject: string): any

---An action on one target, a sub-plan, or a question. Secrets in it are open.
---@class moonherd.FakeCall
---@field action string Such as "run_command".
---@field subject string? The command, the script, the task's or plan's name, the path on the target, or the question.
---@field target moonherd.Target?
---@field options table The action's options, with the `run_as` that is in force.
---@field params table? A task's or a plan's.
---@field content string? What `write_file` was given.
---@field source string? The file that `upload_file` was given.
---@field resources table<string, table>? For `apply`: each one's properties, by a title such as "file /etc/motd".
---@field time number? Virtual seconds.

---Its methods return it, so that they chain.
---@class moonherd.Expectation
---@field package herd moonherd.Herd
---@field package action string
---@field package subject (string|function)?
---@field package required boolean
---@field package targets moonherd.Target[]?
---@field package chosen table<moonherd.Target, true>?
---@field package fields table?
---@field package count integer?
---@field package seconds number?
---@field package answers table Packed.
---@field package seen table<moonherd.Target|"all", integer>
---@field package turns table<moonherd.Target|"all", integer>
---@field package place string
local Expectation = { __name = "moonherd.Expectation" }
Expectation.__index = Expectation

local SUBJECT = options.either(options.string, options.either(options.func, options.table))

---@type table<function, string>
local labels = setmetatable({}, { __mode = "k" })

---@generic F: function
---@param label string How messages call the test.
---@param test F
---@return F
function M.labelled(label, test)
  labels[test] = label
  return test
end

---@param herd moonherd.Herd
---@param action string
---@param subject moonherd.Subject?
---@param required boolean
---@return moonherd.Expectation
function M.new(herd, action, subject, required)
  options.expect(required and "expect" or "allow", "the subject", subject or "", SUBJECT)
  local file, line = errors.caller()
  return setmetatable({
    herd = herd,
    action = action,
    subject = type(subject) == "table" and text.shell_join(tables.map(subject, tostring))
      or subject,
    required = required,
    answers = { n = 0 },
    seen = {},
    turns = {},
    place = ("%s:%s"):format(file, line),
  }, Expectation)
end

---Keeps it to these targets. An expected action must then happen on each of them.
---@async
---@param targets moonherd.TargetSpec
---@return moonherd.Expectation
function Expectation:on(targets)
  self.targets = self.herd.get_targets(targets)
  self.chosen = tables.set(self.targets)
  if not self.targets[1] then
    errors.misuse("on: that names no target")
  end
  return self
end

---Keeps it to calls that have these options or parameters, or this `content`, `source` or
---`resources`. A table matches one that has at least its keys, and a function is a test.
---@param fields table<string, any>
---@return moonherd.Expectation
function Expectation:with(fields)
  self.fields = sensitive.reveal(options.expect("with", "the fields", fields, options.table))
  return self
end

---Says how often it happens: on each target of `on`, or else in all. It matches no more after that.
---@param count integer 0 forbids it, whatever was allowed before.
---@return moonherd.Expectation
function Expectation:times(count)
  self.count = options.expect("times", "the count", count, options.count)
  return self
end

---Gives the answers for each target's first call, its second and so on; the last one repeats.
---A function is given the FakeCall, and returns the answer.
---@param ... any
---@return moonherd.Expectation
function Expectation:returns(...)
  self.answers = table.pack(...)
  return self
end

---Makes it fail with an Error.
---@param msg string
---@param kind string? By default "moonherd/fake-failure".
---@return moonherd.Expectation
function Expectation:fails(msg, kind)
  options.expect("fails", "the message", msg, options.string)
  return self:returns(errors.new(kind or "moonherd/fake-failure", msg))
end

---Makes it fail as a host does that cannot be connected to.
---@return moonherd.Expectation
function Expectation:unreachable()
  return self:returns(function(call)
    return require("moonherd.transport").connect_error(call.target, "Connection refused")
  end)
end

---Makes it take virtual time, so that timeouts and overlaps can be tested.
---@param seconds number
---@return moonherd.Expectation
function Expectation:takes(seconds)
  self.seconds = options.expect("takes", "the time", seconds, options.seconds)
  return self
end

---@param wanted any
---@param given any
---@return boolean
local function fits(wanted, given)
  if type(wanted) == "function" then
    return given ~= nil and wanted(given) and true or false
  elseif type(wanted) ~= "table" or type(given) ~= "table" or rawequal(wanted, given) then
    return wanted == given
  end
  for key, value in pairs(wanted) do
    if not fits(value, given[key]) then
      return false
    end
  end
  return #wanted == 0 or #wanted == #given
end

---@param it moonherd.Expectation
---@param call moonherd.FakeCall
---@return boolean
local function has_subject(it, call)
  for title in pairs(call.resources or {}) do
    if it.subject and fits(it.subject, title) then
      return true
    end
  end
  return not it.subject or fits(it.subject, call.subject)
end

---@param it moonherd.Expectation
---@param call moonherd.FakeCall
---@return "answers"|"forbids"|"spent"|nil
function M.match(it, call)
  if it.action ~= call.action or it.chosen and not it.chosen[call.target] then
    return nil
  end
  local inputs = { content = call.content, source = call.source, resources = call.resources }
  local given = tables.merge(call.options, call.params, inputs)
  if has_subject(it, call) and fits(it.fields or {}, given) then
    local is_spent = it.count and (it.seen[it.chosen and call.target or "all"] or 0) >= it.count
    if it.count == 0 then
      return "forbids"
    end
    return is_spent and "spent" or "answers"
  end
end

---Counts the call, lets its time pass, and gives its answer.
---@async
---@param it moonherd.Expectation
---@param call moonherd.FakeCall
---@return any
function M.answer(it, call)
  local counted = it.chosen and call.target or "all"
  local asker = call.target or "all"
  it.seen[counted] = (it.seen[counted] or 0) + 1
  it.turns[asker] = (it.turns[asker] or 0) + 1
  local answer = it.answers[math.min(it.turns[asker], it.answers.n)]
  fiber.sleep(it.seconds or 0)
  if type(answer) == "function" then
    return answer(call)
  end
  return answer
end

---@param it moonherd.Expectation
---@param action string?
---@return string? text nil if it is not about that action.
function M.describe(it, action)
  if action and action ~= it.action then
    return nil
  end
  local subject = it.subject
  local words = { it.action }
  if type(subject) == "string" then
    words[2] = ("'%s'"):format(subject)
  elseif subject then
    words[2] = labels[subject] or "that passes a test"
  end
  words[#words + 1] = it.targets and "on " .. table.concat(tables.map(it.targets, tostring), ", ")
  words[#words + 1] = it.fields and "with " .. table.concat(tables.sorted_keys(it.fields), ", ")
  words[#words + 1] = it.count and text.count(it.count, "time")
  return ("%s (%s)"):format(table.concat(words, " "), it.place)
end

---@param it moonherd.Expectation
---@return string? unmet_message
function M.unmet_message(it)
  local short = {}
  for _, key in ipairs(it.required and (it.targets or { "all" }) or {}) do
    local seen = it.seen[key] or 0
    local where = it.targets and " on " .. tostring(key) or ""
    short[#short + 1] = seen < (it.count or 1) and text.count(seen, "time") .. where or nil
  end
  return short[1]
    and ("Expected %s, but it ran %s"):format(M.describe(it), table.concat(short, ", "))
end

return M

---One Item on its way through a run: what to ask the target, and what follows from the answer.
local Survey = require("moonherd.resource.converge.survey")
local data = require("moonherd.project.data")
local errors = require("moonherd.base.errors")
local sensitive = require("moonherd.secrets.sensitive")
local tables = require("moonherd.base.tables")
local text = require("moonherd.base.text")

---How one property differs. A type's `diff` sets `text` to have the two texts shown as a unified
---diff, or `hidden` to say why they are not shown.
---@class moonherd.Change
---@field from any
---@field to any
---@field text boolean?
---@field hidden string?
---@field diff string? In an Outcome, in place of `from` and `to`.

---What a type's `read` is given.
---@class moonherd.Found
---@field stdout string What `probe` printed.
---@field text string The same without the white space around it.
---@field file moonherd.FileStatus? What is at the type's `file`.
---@field has_parent boolean? Whether the directory for that exists.
---@field reachable boolean? Whether everyone may go through the directories above it.
---@field predicted table<string, moonherd.FileStatus|false> In a dry run, what earlier changes would have left at each path.

---What should be done about an Item.
---@class moonherd.Verdict
---@field entry moonherd.Entry
---@field outcome moonherd.ResourceOutcome What it is once the work has succeeded.
---@field have table?
---@field work moonherd.Work?
---@field input string?
---@field together string?

---@class moonherd.Entry
---@field index integer
---@field item moonherd.Item
---@field type moonherd.ResourceType
---@field want table With secrets open.
---@field secret boolean
---@field path string?
---@field known (string|boolean)?
---@field touches string[]?
---@field probe string?
---@field blind boolean Nothing on the target decides what it does.
---@field have table? What its type last read.
---@field missing string[]? The directories above its path that were not there then.
---@field piece moonherd.Piece?
---@field survey moonherd.Survey? Its latest probe's.
local Entry = {}
Entry.__index = Entry

local MESSAGE_LINES = 10

---@param item moonherd.Item
---@param index integer
---@return moonherd.Entry
function Entry.new(item, index)
  local definition, want = item.type, sensitive.reveal(item.properties)
  local self = setmetatable({ index = index, item = item, type = definition, want = want }, Entry)
  self.secret = sensitive.within(item.properties)
  if definition.remove or not want.absent then
    self.touches = definition.touches and definition.touches(want)
    self.probe = definition.probe and self:open(definition.probe(want))
    if definition.file then
      self.path, self.known = definition.file(want)
    end
  end
  self.blind = not (self.probe or self.path or self.touches)
  return self
end

---A type may build its scripts from secrets of its own.
---@private
---@param value any
---@return any plain
function Entry:open(value)
  self.secret = self.secret or sensitive.is(value)
  return sensitive.unwrap(value)
end

---@param script moonherd.Script
---@param survey moonherd.Survey
function Entry:ask(script, survey)
  self.survey = survey
  for _, path in ipairs(self.touches or {}) do
    survey:ask(path)
  end
  if self.path then
    survey:ask(self.path, self.known)
  end
  if self.probe then
    script:include(self.type.library)
    self.piece = script:probe(self.probe)
  end
end

---@return string[]? paths All the names of what it touches; nil if that could be anything.
function Entry:reach()
  local reach = {}
  for _, path in ipairs(self.touches or {}) do
    local aliases = self.survey:aliases(path)
    if not aliases then
      return nil
    end
    tables.extend(reach, aliases)
  end
  return self.touches and reach
end

---@param status string
---@param fields table?
---@return moonherd.ResourceOutcome
function Entry:outcome(status, fields)
  return tables.merge(
    fields,
    { resource = self.item.title, type = self.type.name, status = status }
  )
end

---@param output string
---@return (string|moonherd.Sensitive)? output Sealed if it may repeat a secret.
function Entry:shown(output)
  return output ~= "" and (self.secret and sensitive.composed(output) or output) or nil
end

---@param what string
---@param piece moonherd.Piece
---@param output string
---@return moonherd.Error
function Entry:failure(what, piece, output)
  local msg = ("%s ended with exit code %s"):format(what, piece.exit_code or "unknown")
  local lines = {}
  for line in output:sub(-4096):gmatch("[^\n]+") do
    lines[#lines + 1] = line
  end
  if self.secret and lines[1] then
    msg = msg .. ". Its output is not shown, as it may hold a secret"
  elseif lines[1] then
    msg = msg .. ": " .. table.concat(lines, "\n", math.max(#lines - MESSAGE_LINES + 1, 1))
  end
  return errors.new("moonherd/resource-failed", msg, { exit_code = piece.exit_code })
end

---@private
---@param predicted table<string, moonherd.FileStatus|false>
---@return moonherd.Found
function Entry:found(predicted)
  local piece, path = self.piece, self.path
  if piece and piece.exit_code ~= 0 then
    error(self:failure("the probe", piece, piece.stderr))
  end
  local stdout = piece and piece.stdout or ""
  local found = { stdout = stdout, text = text.trim(stdout), predicted = predicted }
  if not path then
    return found
  end
  local statuses, parent = self.survey.statuses, Survey.parent(path)
  if self.survey.places[parent] == "denied" then
    error(errors.new("moonherd/resource-failed", "permission denied above " .. path))
  end
  found.file, found.reachable = statuses[path] or nil, true
  found.has_parent = (predicted[parent] or statuses[parent .. "/."]) and true or false
  local directory, missing = parent, nil
  while directory do
    local status = predicted[directory] or statuses[directory .. "/."]
    found.reachable = found.reachable and not (status and status.mode:find("[0246]$"))
    if predicted[directory] == false then
      found.file, found.has_parent = nil, false
    end
    missing = not status and tables.extend(missing or {}, { directory }) or missing
    directory = Survey.parent(directory)
  end
  self.missing = missing
  if predicted[path] ~= nil then
    found.file = predicted[path] or nil
  end
  return found
end

---@private
---@param have table?
---@return table<string, moonherd.Change>
function Entry:default_diff(have)
  local changes = { exists = not have and { from = false, to = true } or nil }
  for name, property in pairs(self.type.properties) do
    local from, to = have and have[name], self.want[name]
    local compared = from ~= nil or not have and name ~= self.type.key and name ~= "absent"
    if compared and to ~= nil and not data.equal(from, to) then
      changes[name] = { from = from, to = to, text = property.content }
    end
  end
  return changes
end

---@private
---@param name string
---@param change moonherd.Change
---@return moonherd.Change shown
function Entry:present(name, change)
  local from, to = change.from, change.to
  if sensitive.within(self.item.properties[name]) or change.text and self.secret then
    return { hidden = "sensitive" }
  elseif change.hidden or not change.text then
    return change.hidden and { hidden = change.hidden } or { from = from, to = to }
  end
  from, to = from or "", to or ""
  if from:find("\0", 1, true) or to:find("\0", 1, true) then
    return { hidden = "binary" }
  end
  local diff = require("moonherd.core.diff").unified(from, to)
  return { diff = diff ~= "" and diff or nil }
end

---@private
---@param verdict moonherd.Verdict
---@return table<string, moonherd.Change>? changes
function Entry:plan_removal(verdict)
  if not self.type.remove or verdict.outcome.existed == false then
    return nil
  end
  local work, more = self.type.remove(self.want, verdict.have)
  more = more or {}
  if more.kept and not work and not self.item.lenient then
    error(errors.new("moonherd/resource-failed", "not removed, as " .. more.kept))
  end
  verdict.work, verdict.input, verdict.outcome.kept = work, more.input, more.kept
  return more.changes or { exists = { from = true, to = false } }
end

---Raises if the resource cannot be brought about.
---@param notified boolean? nil if it watches nothing.
---@param predicted table<string, moonherd.FileStatus|false>
---@return moonherd.Verdict
function Entry:decide(notified, predicted)
  local definition, want = self.type, self.want
  want.notified = notified
  local verdict = { entry = self, outcome = self:outcome("unchanged") }
  if definition.read and (definition.remove or not want.absent) then
    verdict.have = definition.read(want, self:found(predicted)) or nil
    self.have = verdict.have
    verdict.outcome.existed = verdict.have ~= nil and verdict.have.exists ~= false
  end
  local changes
  if want.absent then
    changes = self:plan_removal(verdict)
  else
    if definition.diff then
      changes = definition.diff(want, verdict.have)
    else
      changes = self:default_diff(verdict.outcome.existed and verdict.have or nil)
    end
    if changes and next(changes) then
      verdict.work, verdict.input = definition.change(want, verdict.have, changes)
      if type(sensitive.unwrap(verdict.work)) ~= "string" and type(verdict.work) ~= "function" then
        errors.misuse("its type's change must give shell text or a function")
      end
    end
  end
  if verdict.work then
    verdict.work, verdict.input = self:open(verdict.work), self:open(verdict.input)
    verdict.together = definition.together and definition.together(want, verdict.have)
    verdict.outcome.status, verdict.outcome.changes = "changed", {}
    verdict.outcome.parents = not want.absent and self.missing or nil
    for name, change in pairs(changes or {}) do
      verdict.outcome.changes[name] = self:present(name, change)
    end
  end
  return verdict
end

return Entry

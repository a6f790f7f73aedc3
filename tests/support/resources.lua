---What every type of resource must do, checked on a real host.
local assert = require("luassert")
local engine = require("moonherd.resource")
local files = require("tests.support.files")
local json = require("moonherd.core.json")
local process = require("tests.support.process")

local M = {}

---Hard on shells, and on tools that parse names.
M.HOSTILE = "-a b'c\"d$(touch pwned)`touch pwned`*\\e\nf%s\xE9"

---This machine, as the one target of a new instance.
function M.localhost()
  return require("moonherd").new({ project = files.scratch() }).get_target("localhost")
end

---A target whose programs start behind the words of `prefix`, such as those of `chroot`.
function M.behind(prefix)
  local target, connection = M.localhost(), { user = "root", close = function() end }
  function connection.alive()
    return true
  end
  function connection.exec(_, command)
    local line = type(command) == "table" and process.quote(command) or command
    local script = ("exec %s sh -c %s"):format(prefix, process.quote(line))
    return require("moonherd.core.process").spawn({ "sh", "-c", script })
  end
  require("moonherd.transport").register(target.runtime, "local", {
    connect = function()
      return connection
    end,
  })
  return target
end

---Names, kinds, modes, owners, times, inodes and content of all under the paths.
function M.snapshot(...)
  local script = [[
    find "$@" -printf '%p %y %m %U:%G %l %i %T@ %C@\n' -type f -exec sha256sum {} + 2>&1 | sort]]
  return process.check({ "sh", "-c", script, "sh", ... })
end

---The statuses of a Result's resources, in one line.
function M.statuses(result)
  local statuses = {}
  for i, outcome in ipairs(result.resources or result) do
    statuses[i] = outcome.status
  end
  return table.concat(statuses, " ")
end

---Applies, and gives the Result, which must be a success.
function M.apply(target, resources, opts)
  local all = { catch_errors = true }
  for name, value in pairs(opts or {}) do
    all[name] = value
  end
  local result = target:apply(resources, all)
  assert(result.ok, result.error and result.error.msg)
  return result
end

---Applies, and gives the message that it must fail with.
function M.failure(target, resources)
  local result = target:apply(resources, { catch_errors = true })
  assert.is_false(result.ok)
  return result.error.msg
end

---Takes out of a list each resource that is refused for undoing another, and gives their indexes.
function M.drop_conflicts(target, list)
  local dropped = {}
  repeat
    local result = target:apply(list, { catch_errors = true, noop = true })
    local refused = not result.ok and result.error.msg:find("would undo")
    for index, outcome in ipairs(refused and result.resources or {}) do
      if outcome.error then
        table.remove(list, index)
        table.insert(dropped, index)
      end
    end
  until not refused
  return dropped
end

---Applies after a dry run that must foretell it, and again to no effect. Gives the last one's changes.
function M.converge_twice(target, resources)
  local predicted = M.apply(target, resources, { noop = true })
  local result = M.apply(target, resources)
  assert.equal(M.statuses(predicted), M.statuses(result))
  assert.is_true(result.changed)
  assert.is_false(M.apply(target, resources).changed)
  return result.resources[#result.resources].changes
end

---Removes a resource as a stack does, from its stored record, and gives the Outcome.
function M.remove(target, resource, opts)
  return target.runtime:enter(function()
    local record = engine.record(engine.resolve(resource, target))
    local stored = json.encode(record)
    if not (stored:find("\\x", 1, true) or stored:find("redacted")) then -- These need more than JSON.
      record = json.decode(stored)
    end
    local outcomes, failure = engine.remove(target, { engine.restore(record) }, opts)
    assert(not failure, tostring(failure))
    return outcomes[1]
  end)
end

local function converge(target, case)
  local before = case.snapshot()
  local predicted = M.apply(target, case.resource, { noop = true }).resources[1]
  assert.equal(before, case.snapshot(), "the dry run changed something")
  local outcome = M.apply(target, case.resource).resources[1]
  assert.equal("changed", outcome.status)
  outcome.output = nil
  assert.same(predicted, outcome, "the dry run predicted something else")
  case.present()

  before = case.snapshot()
  assert.equal("unchanged", M.statuses(M.apply(target, case.resource)))
  assert.equal(before, case.snapshot(), "the second run changed something")
  return outcome
end

---Creates `case.resource`, mends each of `case.drifts`, and removes it, each after a dry run.
---`case.present` and `case.absent` check the host; `case.snapshot` describes all that could change.
function M.lifecycle(target, case)
  case.absent()
  assert.is_false(converge(target, case).existed)
  for _, drift in ipairs(case.drifts) do
    drift()
    converge(target, case)
  end

  local before = case.snapshot()
  assert.equal("changed", M.remove(target, case.resource, { noop = true }).status)
  assert.equal(before, case.snapshot(), "the dry removal changed something")
  assert.equal("changed", M.remove(target, case.resource).status)
  case.absent()
  assert.equal("unchanged", M.remove(target, case.resource).status)
  assert.is_false(files.exists("pwned"))
end

return M

-- Random lists of resources over random starting states, as root on this machine.
local files = require("tests.support.files")
local herd = require("moonherd")
local needs = require("tests.support.needs")
local process = require("tests.support.process")
local random = require("tests.support.random")
local resources = require("tests.support.resources")
local std = require("moonherd.stdlib")
local tables = require("moonherd.base.tables")

local ROOT = "/srv/properties"
local CRONTABS = "/var/spool/cron/crontabs"
local ACCOUNT_FILES = "/etc/passwd /etc/group /etc/shadow /etc/gshadow"

local FILES = { "a", "b", "d/a", "d/e/a" }
local DIRECTORIES = { "d", "d/e", "n", "n/m" }
local USERS = { "ann", "bob" }
local OWNERS = { "root", "daemon", "ann" }
local TEXTS = { "", "k=1\n", "k=1\nother\n", "other\r\nk=3\r\n", "no end", "\u{FEFF}k=2\n" }
local KEYS = tables.map({ "A", "B", "C" }, function(letter)
  return ("ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIA%s key-%s"):format(letter:rep(42), letter)
end)

local target, archives

local function maybe(r, choices)
  return r:chance(0.5) and r:pick(choices) or nil
end

---Shell text for one random starting state. A step that an earlier one has made impossible fails.
local function starting_state(r)
  local steps = {}
  local function sometimes(probability, format, ...)
    if r:chance(probability) then
      table.insert(steps, herd.sh(format, ...))
    end
  end
  sometimes(0.5, "groupadd crew")
  for _, user in ipairs(USERS) do
    local home = "/home/" .. user
    local keys = ('from="10.0.0.1" %s\n# note\n%s\n'):format(KEYS[1], KEYS[3])
    sometimes(0.8, "useradd -m -G users -s %s %s", r:pick({ "/bin/sh", "/bin/bash" }), user)
    sometimes(
      0.5,
      "cd %s && mkdir .ssh && printf %%s %s >.ssh/authorized_keys && chown -R %s: .ssh",
      home,
      keys,
      user
    )
    sometimes(0.5, "printf 'MAILTO=x\\n5 4 * * * neighbour\\n' | crontab -u %s -", user)
  end
  table.insert(steps, "cd " .. ROOT)
  for _, name in ipairs({ "d", "d/e", "app" }) do
    sometimes(0.85, "mkdir -m %s %s", r:pick({ "755", "2775", "700" }), name)
    sometimes(0.5, "echo bystander >%s/bystander", name)
  end
  for _, name in ipairs(FILES) do
    sometimes(0.7, "printf %%s %s >%s", r:pick(TEXTS), name)
    sometimes(0.4, "chmod %s %s", r:pick({ "600", "755" }), name)
    sometimes(0.3, "chown daemon:users %s", name)
  end
  sometimes(0.5, "ln -s %s l", r:pick({ "a", "d", "nowhere" }))
  return table.concat(steps, "\n")
end

---Each gives a resource, and the start of the names of the facts that it may alter.
local DECLARATIONS = {
  function(r)
    local path = ROOT .. "/" .. r:pick(FILES)
    local properties =
      { content = maybe(r, TEXTS), mode = maybe(r, { "0640", "0755" }), owner = maybe(r, OWNERS) }
    return std.file(path, properties),
      {
        properties.content and path .. " line",
        properties.mode and path .. " mode",
        properties.owner and path .. " owner",
      }
  end,
  function(r)
    local path = ROOT .. "/" .. r:pick(FILES)
    return std.file(path, { absent = true }), { path .. " " }
  end,
  function(r)
    local path = ROOT .. "/" .. r:pick(FILES)
    local line = r:pick({ "k=1", "k=2" })
    local properties = { line = line, regex = maybe(r, { "^k=" }), create = true }
    return std.line(path, properties), { properties.regex and path .. " line k=" }
  end,
  function(r)
    local path = ROOT .. "/" .. r:pick(FILES)
    return std.line(path, { line = "k=1", absent = true }), { path .. " line k=1" }
  end,
  function(r)
    local path = ROOT .. "/" .. r:pick(FILES)
    local content = maybe(r, { "x\n", "x\ny" })
    local properties = { name = r:pick({ "one", "two" }), content = content }
    properties[content and "create" or "absent"] = true
    return std.block(path, properties), {}
  end,
  function(r)
    local path = ROOT .. "/" .. r:pick(DIRECTORIES)
    local properties = { mode = maybe(r, { "0750", "2755" }), owner = maybe(r, OWNERS) }
    return std.directory(path, properties),
      { properties.mode and path .. " mode", properties.owner and path .. " owner" }
  end,
  function(r)
    local path = ROOT .. "/" .. r:pick({ "d/e", "n" })
    return std.directory(path, { absent = true, recursive = true }), { path .. " ", path .. "/" }
  end,
  function(r)
    local to = maybe(r, { "a", "d" })
    return std.link(ROOT .. "/l", { to = to, absent = not to or nil }), { ROOT .. "/l " }
  end,
  function(r)
    return std.archive(ROOT .. "/app", { source = r:pick(archives) }), {}
  end,
  function()
    return std.group("crew"), {}
  end,
  function(r)
    local name = r:pick(USERS)
    local properties =
      { shell = maybe(r, { "/bin/sh" }), groups = maybe(r, { { "staff" }, { "crew" } }) }
    return std.user(name, properties), { properties.shell and "shell of " .. name }
  end,
  function(r)
    local user = r:pick(USERS)
    local key = r:pick(KEYS)
    local absent = maybe(r, { true })
    local home = "/home/" .. user
    return std.authorized_key(user, { key = key, absent = absent }),
      { absent and ("%s/.ssh/authorized_keys key %s"):format(home, key:match("key%-%u")) }
  end,
  function(r)
    local properties = { user = r:pick(USERS), absent = true }
    if r:chance(0.7) then
      properties =
        { user = properties.user, schedule = r:pick({ "@daily", "1 2 * * *" }), command = "job" }
    end
    return std.cron(r:pick({ "one", "two" }), properties), {}
  end,
}

---@return table<string, string> facts By name: each path's kind, mode, owner and lines, and the accounts.
local function facts()
  local found = {}
  local format = "%p\t%y%l\t%m\t%U\t%G\n"
  local listing = process.check({ "find", ROOT, "/home", CRONTABS, "-printf", format })
  for path, kind, mode, owner, group in listing:gmatch("(.-)\t(.-)\t(%d+)\t(%d+)\t(%d+)\n?") do
    found[path .. " kind"] = kind
    found[path .. " mode"] = mode
    found[path .. " owner"] = owner
    found[path .. " group"] = group
    local text = kind == "f" and files.read(path):gsub("^\u{FEFF}", "") or ""
    for line in text:gmatch("[^\r\n]+") do
      local key = line:match("key%-%u$")
      local is_crons_own = path:find(CRONTABS, 1, true) and line:find("^# %(")
      found[key and path .. " key " .. key or path .. " line " .. line] = not is_crons_own and line
        or nil
    end
  end
  for user, fields, shell in files.read("/etc/passwd"):gmatch("([^:\n]+):([^\n]*):([^\n]*)") do
    found["account " .. user] = fields
    found["shell of " .. user] = shell
  end
  for group, gid, members in files.read("/etc/group"):gmatch("([^:\n]+):x:(%d+):([^\n]*)") do
    found["group " .. group] = gid
    for member in members:gmatch("[^,]+") do
      found[member .. " in " .. group] = "yes"
    end
  end
  return found
end

local function starts_with_any(name, prefixes)
  return tables.find(prefixes, function(prefix)
    return name:sub(1, #prefix) == prefix
  end) ~= nil
end

local function snapshot()
  return resources.snapshot(ROOT, "/home", CRONTABS, "/etc/passwd", "/etc/group", "/etc/shadow")
end

local function assert_foretold(predicted, outcomes)
  for i, outcome in ipairs(outcomes) do
    local forecast = predicted[i]
    if outcome.status == "skipped" then
      return
    elseif not forecast.uncertain then
      assert.equal(
        outcome.status,
        forecast.status,
        outcome.error and outcome.error.msg or outcome.resource
      )
      if not outcome.error then
        assert.same(outcome.changes, forecast.changes, outcome.resource)
      end
    end
  end
end

local function assert_only_declared(before, after, declared, paths)
  for name, value in pairs(before) do
    assert(after[name] == value or starts_with_any(name, declared), "it altered " .. name)
  end
  for name in pairs(after) do
    local path = name:match("^(/%S+) kind$")
    assert(not path or before[name] or paths(path), "it left " .. name)
  end
end

local function check_one_case(r)
  local reset = "cd /etc; cp -a /tmp/accounts/* .; rm -rf %s /home/* %s/*; mkdir %s\n"
  process.run(reset:format(ROOT, CRONTABS, ROOT) .. starting_state(r))
  local list = {}
  local alters = {}
  for i = 1, r:integer(3, 9) do
    local resource, prefixes = r:pick(DECLARATIONS)(r)
    list[i] = resource
    alters[resource] = prefixes
  end
  resources.drop_conflicts(target, list)
  local declared = {}
  for _, resource in ipairs(list) do
    for _, prefix in pairs(alters[resource]) do
      table.insert(declared, prefix)
    end
  end
  local function is_declared(path)
    return tables.find(list, function(resource)
      local key = resource.key
      local user = resource.given.user or key
      return (key .. "/"):find(path .. "/", 1, true) == 1
        or resource.type.name == "archive" and path:find(key, 1, true) == 1
        or path:find("/home/" .. user, 1, true) == 1
        or path == CRONTABS .. "/" .. user
    end)
  end

  local before = facts()
  local untouched = snapshot()
  local predicted = target:apply(list, { noop = true, catch_errors = true }).resources
  assert.equal(untouched, snapshot(), "the dry run changed something")
  local result = target:apply(list, { catch_errors = true })
  assert_foretold(predicted, result.resources)
  local after = facts()
  assert_only_declared(before, after, declared, is_declared)
  if not result.ok then
    assert.does_not_match("after the change", result.error.msg)
    return false
  end

  untouched = snapshot()
  local second = resources.apply(target, list)
  if second.changed then
    -- Only a removal that a creation follows is done on every run, and it ends as the first did.
    local first_change
    for i, outcome in ipairs(second.resources) do
      first_change = first_change or outcome.status == "changed" and list[i] or nil
    end
    assert(first_change.given.absent, "the second run changed " .. tostring(first_change))
    assert.same(after, facts())
  else
    assert.equal(untouched, snapshot(), "the second run changed something")
  end
  return true
end

setup(function()
  needs.root()
  needs.program("crontab")
  process.check("mount -t tmpfs -o mode=755 tmpfs /home")
  process.check("mkdir /tmp/accounts; cp -a " .. ACCOUNT_FILES .. " /tmp/accounts")
  target = resources.localhost()
  local packed = files.directory({ ["1/bin/run"] = "1", ["1/old"] = "", ["2/bin/run"] = "2" })
  process.check("tar -C 1 -czf 1.tgz . && tar -C 2 -czf 2.tgz .", { cwd = packed })
  archives = { packed .. "/1.tgz", packed .. "/2.tgz" }
end)

local function check_cases(count)
  local converged = 0
  random.check(count, function(r)
    converged = converged + (check_one_case(r) and 1 or 0)
  end)
  assert(converged >= count // 4, "too few lists could be applied to show anything")
end

describe("a random list of resources", function()
  it("is foretold by its dry run, alters only what it declares, and settles #plain", function()
    check_cases(8)
  end)

  it("does so many times over #long", function()
    check_cases(300)
  end)
end)

local files = require("tests.support.files")
local json = require("moonherd.core.json")
local needs = require("tests.support.needs")
local process = require("tests.support.process")
local std = require("moonherd.stdlib")
local support = require("tests.support.stacks")
local tables = require("moonherd.base.tables")

local steps, failure = support.steps, support.failure
local ON = { on = "a" }

describe("a stack #plain", function()
  local world, root, up, preview

  before_each(function()
    world = support.open()
    root, up, preview = world.root, world.up, world.preview
  end)
  after_each(support.close_all)

  local function tree()
    return support.tree(root)
  end
  local function on(opts)
    return tables.merge(ON, opts)
  end
  local function file(name, content, more)
    return std.file(root .. "/" .. name, tables.merge({ content = content }, more))
  end
  local function one(name, resource, opts)
    return function(stack)
      stack:add(name, resource, on(opts))
    end
  end
  local function nothing() end
  local function logging(word, more)
    local line = "echo %s >>" .. root .. "/log"
    local spec = { inline = line:format(word), on_destroy = { inline = line:format("un" .. word) } }
    return std.remote_exec(tables.merge(spec, more))
  end

  it("creates, updates, replaces and deletes, and previews each without a change", function()
    assert.same({ create = 1 }, preview(one("f", file("x", "1\n"))).counts)
    assert.equal("", tree())
    assert.equal("moonherd/stack-unknown", failure(world.stack.history, world.stack).kind)
    up()
    assert.same({ same = 1 }, up().counts)

    local changes = preview(one("f", file("x", "2\n", { mode = "0604" }))).steps[1].changes
    assert.same({ from = "0644", to = "0604" }, changes.mode)
    assert.matches("-1\n+2", changes.content.diff, 1, true)
    assert.equal("update f", steps(up()))

    assert.same({ "path" }, preview(one("f", file("y", "2\n"))).steps[1].replacing)
    assert.equal("replace f, delete-replaced f", steps(up()))
    assert.equal("y=2\n", tree())
    local first = up(one("f", file("z", "3"), { delete_before_replace = true }))
    assert.equal("delete-replaced f, replace f", steps(first))
    assert.same({ replace = 1 }, first.counts)
    assert.same({ delete = 1 }, up(nothing).counts)
    assert.equal("", tree())
  end)

  it("leaves what was there before or holds other data, and says so", function()
    files.write(root .. "/old", "theirs")
    local result = preview(function(stack)
      stack:add("old", file("old", "ours"), ON)
      stack:add("dir", std.directory(root .. "/dir"), ON)
      stack:add("inner", file("dir/inner", "x"), ON)
      stack:add("gone", std.file(root .. "/later", { absent = true }), ON)
      stack:add("kept", file("kept", "k"), on({ retain_on_delete = true }))
    end)
    assert.matches("there already", result.steps[1].note)
    up()
    files.write_tree(root, { ["dir/data"] = "d", later = "l" })
    local kept = {}
    for _, step in ipairs(world.stack:destroy({ preview = true }).steps) do
      kept[step.name] = step.kept
    end
    assert.same({
      old = "the stack did not make it",
      dir = "it holds other data, such as 'data'",
      gone = "it was only kept absent",
      kept = "it is to be retained",
    }, kept)
    world.stack:destroy()
    assert.equal("dir/ dir/data=d kept=k later=l old=ours", tree())
  end)

  describe("with directories that were made above what it declares", function()
    local function directories(...)
      local names = { ... }
      return function(stack)
        for _, name in ipairs(names) do
          stack:add(name, std.directory(root .. "/" .. name), ON)
        end
      end
    end

    it("removes each when the last thing in it goes", function()
      files.make_directories(root .. "/old")
      up(directories("old/a/b/1", "old/a/b/2"))
      assert.same({ create = 1, delete = 3 }, up(directories("old/a/3")).counts)
      assert.equal("old/ old/a/ old/a/3/", tree())
      assert.is_false(up().changed)
      world.stack:import(world.stack:export())
      local expected = "delete old/a/3, delete (parent)"
      assert.equal(expected, steps(world.stack:destroy({ preview = true })))
      assert.equal(expected, steps(world.stack:destroy()))
      assert.equal("old/", tree())
    end)

    it("leaves one that holds other data", function()
      up(directories("a/b/c"))
      files.write(root .. "/a/data", "d")
      assert.matches("other data", world.stack:destroy().steps[3].kept)
      assert.equal("a/ a/data=d", tree())
      assert.same({}, world.stack:export().entries)
    end)

    it("hands one to a declaration, which keeps it and later removes it", function()
      up(directories("a/b/c", "a"))
      up(directories("a", "a/b"))
      assert.equal("a/ a/b/", tree())
      assert.is_false(up().changed)
      world.stack:destroy()
      assert.equal("", tree())
    end)
  end)

  it("removes the accounts that it made, but not a home with data in it", function()
    needs.root()
    process.check({ "useradd", "-M", "elder" })
    up(function(stack)
      for _, name in ipairs({ "elder", "busy", "idle" }) do
        stack:add(name, std.user(name, { home = root .. "/" .. name }), ON)
      end
    end)
    files.write(root .. "/busy/thesis", "")
    assert.matches("home .*/busy holds other data", preview(nothing).steps[2].kept)
    up()
    assert.same({ "busy" }, files.list(root))
    assert.matches(
      "^elder:[^\n]*\n$",
      process.run({ "getent", "passwd", "elder", "busy", "idle" }).stdout
    )
  end)

  it("runs a script that is only for its deletion", function()
    up(one("r", std.remote_exec({ on_destroy = { inline = "echo bye >" .. root .. "/log" } })))
    assert.equal("", tree())
    up(nothing)
    assert.equal("log=bye\n", tree())
  end)

  it("goes on owning what it may have made when the connection was lost", function()
    local lost = failure(up, function(stack)
      stack:add("f", file("x", "1"), ON)
      stack:add("cut", std.command("kill -9 $$; sleep 60"), ON)
      stack:add("next", std.command("true"), ON)
    end)
    assert.equal("moonherd/stack-failed", lost.kind)
    assert.equal("creating", world.stack:destroy().interrupted[1].op)
    assert.equal("", tree())
  end)

  it("does not own what it failed to create", function()
    assert.matches(
      "^f on a: ",
      failure(up, one("f", file("x", "1", { validate = "false %s" }))).msg
    )
    files.write(root .. "/x", "theirs")
    world.stack:destroy()
    assert.equal("x=theirs", tree())
  end)

  it("renames, and swaps names, without touching anything", function()
    local function declare(first, second, command, aliases)
      return function(stack)
        stack:add(first, file("x", "1"), ON)
        stack:add(second, file("y", "2"), ON)
        stack:add(command, logging("run"), on({ aliases = aliases }))
      end
    end
    up(declare("p", "q", "r"))
    local result = up(declare("q", "p", "s", { "r" }))
    assert.same({ same = 3 }, result.counts)
    assert.same({ same = 3 }, up(declare("q", "p", "s")).counts)
    world.stack:destroy()
    assert.equal("log=run\nunrun\n", tree())
  end)

  it("refuses mistakes before any change", function()
    local function refused(pattern, declare, opts)
      local err = failure(up, function(stack)
        stack:add("first", file("first", ""), ON)
        declare(stack)
      end, opts)
      assert.matches(pattern, err.msg)
      assert.equal("", tree())
    end
    refused(
      "'first' and 'twice' both declare it on a",
      one("twice", std.directory(root .. "//first"))
    )
    refused("'first' is declared twice", one("first", file("x", "")))
    refused("cycle: p %-> q %-> p", function(stack)
      local p = stack:add("p", file("p", ""), on({ after = { "q" } }))
      stack:add("q", file("q", p.path), ON)
    end)
    refused("more than 10000 declarations in a row", function(stack)
      for i = 1, 10002 do
        stack:add("n" .. i, std.command("true"), on({ after = { "n" .. i + 1 } }))
      end
    end)
    refused("Did you mean 'first'", one("p", file("p", ""), { after = { "frist" } }))
    refused("declares no 'frist'", nothing, { target = { "frist" } })
    refused("'nowhere' does not exist", one("p", std.file("/p", { template = "nowhere" })))
    refused("not a path", one("p", file("p", ""), { ignore_changes = { "mode..x" } }))
    refused("use :map", function(stack)
      return ("%s"):format(stack:add("p", file("p", ""), ON).path)
    end)
    refused("none were expected", nothing, { expect_no_changes = true })
    refused("Nothing was changed", nothing, { confirm = nothing })
    local limited = support.open(nil, { shard = "1/2" })
    assert.matches("shard", failure(limited.up, nothing).msg)
  end)

  it("shows what only the update can tell as unknown, and passes it on", function()
    local result = preview(function(stack)
      local name = stack:add("name", std.command("echo moon"), ON)
      local text = stack:add("text", file("x", name.output:map(string.upper) .. "!"), ON)
      stack:add("link", std.link(root .. "/" .. name.output, { to = text.path }), ON)
      local path = stack:map({ root, "/x", text.path }, function(it)
        return it[1] .. it[2] == it[3] and it[3]
      end)
      return { name = name.output, path = path }
    end)
    assert.is_true(result.steps[2].changes.content.unknown)
    assert.same({ name = "(known after the update)", path = root .. "/x" }, result.outputs)
    assert.equal("moon", up().outputs.name)
    assert.equal("MOON!", files.read(root .. "/moon"))
    assert.same({ same = 3 }, up().counts)
    assert.matches('"name" %-> "text" %[color="#246C60", label="content"%]', world.stack:graph())

    assert.same({ replace = 2, update = 1 }, up(nil, { replace = { "name" } }).counts)
    assert.equal("MOON!", files.read(root .. "/moon"))
    assert.equal("delete link, delete text, delete name", steps(world.stack:destroy()))
    assert.equal("", tree())
    assert.same({}, world.stack:output())
  end)

  it("works out what all hosts share once for a plan, not once for each host", function()
    local calls = 0
    local function declare(text)
      return function(stack)
        local said = stack:add("said", std.command({ "echo", text }), { on = "a,b" })
        local both = said.by_host:map(function(hosts)
          calls = calls + 1
          return hosts.a.output .. hosts.b.output
        end)
        local function path(target)
          return root .. "/" .. target.name
        end
        stack:add("f", std.file({ path = path, content = both }), { on = "a,b" })
      end
    end
    up(declare("1"))
    assert.same({ 1, "a=11 b=11" }, { calls, tree() })
    up(declare("2"), { refresh = true })
    assert.same({ 2, "a=22 b=22" }, { calls, tree() })
  end)

  it("keeps, and goes on owning, a thing that an unknown name turns out to mean", function()
    up(one("old", file("x", "1")))
    local result = up(function(stack)
      local name = stack:add("name", std.command("echo x"), ON).output
      stack:add("new", std.file(root .. "/" .. name, { content = "1" }), ON)
    end)
    assert.same({ "it is now 'new'", "x=1" }, { result.steps[3].kept, tree() })
    world.stack:destroy()
    assert.equal("", tree())
  end)

  it("protects until an update of its own has taken that away", function()
    up(one("f", file("x", "1"), { protect = true }))
    assert.equal("moonherd/stack-protected", failure(up, one("f", file("y", "1"))).kind)
    local absent = one("f", file("x", nil, { absent = true }), { protect = true })
    assert.equal("moonherd/stack-protected", failure(up, absent).kind)
    assert.equal("moonherd/stack-protected", failure(world.stack.destroy, world.stack).kind)
    assert.equal("x=1", tree())
    up(one("f", file("x", "1")))
    world.stack:destroy()
    assert.equal("", tree())
  end)

  it("ignores changes, in replacements too", function()
    local ignore = { ignore_changes = { "content", "mode" } }
    up(one("f", file("x", "1", { mode = "0640" }), ignore))
    files.write(root .. "/x", "edited")
    assert.same(
      { same = 1 },
      up(one("f", file("x", "2", { mode = "0600" }), ignore), { refresh = true }).counts
    )
    assert.equal("update f", steps(up(one("f", file("x", "2", { diff = true }), ignore))))
    assert.equal("x=edited", tree())
    up(one("f", file("y", "2", { mode = "0600" }), ignore))
    assert.equal("640", files.mode(root .. "/y"))

    ignore = { ignore_changes = { "triggers.a[2]" } }
    up(one("r", logging("r", { triggers = { a = { 1, 2 } } }), ignore))
    assert.is_false(
      preview(one("r", logging("r", { triggers = { a = { 1, 3 } } }), ignore)).changed
    )
    assert.is_true(preview(one("r", logging("r", { triggers = { a = { 0, 2 } } }), ignore)).changed)
    assert.matches(
      "nothing holds",
      failure(up, one("r", logging("r", { triggers = {} }), ignore)).msg
    )
  end)

  it("only reads what is external", function()
    local function declare(stack)
      return { mode = stack:add("e", std.file(root .. "/x"), on({ external = true })).mode }
    end
    assert.matches("does not exist", failure(up, declare).msg)
    files.write(root .. "/x", "theirs", "640")
    assert.same({ mode = "0640" }, up().outputs)
    assert.same({ same = 1 }, up().counts)
    process.check({ "chmod", "600", root .. "/x" })
    assert.same({ read = 1 }, up().counts)
    assert.equal("discard e", steps(up(nothing)))
    assert.equal("x=theirs", tree())
  end)

  it("runs remote_exec on creation and new triggers, and again after a failure", function()
    up(one("r", logging("1", { triggers = 1 })))
    assert.equal("update r", steps(up(one("r", logging("2", { triggers = 1 })))))
    assert.equal("log=1\n", tree())
    up(one("r", logging("3", { triggers = 2 })))
    assert.equal("log=1\nun2\n3\n", tree())
    failure(up, one("r", std.remote_exec({ inline = "test -e " .. root .. "/ok" })))
    files.write(root .. "/ok", "")
    assert.equal("it failed before", preview().steps[2].note)
    assert.same({ replace = 1 }, up().counts)
    assert.same({ same = 1 }, up().counts)
  end)

  it("stops at a failure, and remembers what a watcher has yet to hear", function()
    local function declare(content, check)
      return function(stack)
        local conf = file("conf", content)
        local checked = stack:add("check", std.command(check), on({ after = { "conf" } }))
        stack:add("conf", conf, ON)
        local reload = std.command("echo x >>" .. root .. "/log", { watch = { conf } })
        stack:add("reload", reload, on({ after = { checked } }))
      end
    end
    up(declare("1", "true"))
    failure(up, declare("2", "false"))
    assert.equal("conf=2 log=x\n", tree())
    assert.equal("update check, update reload", steps(up(declare("2", ":"))))
    assert.equal("conf=2 log=x\nx\n", tree())
    assert.is_false(up().changed)
    assert.equal("failed", world.stack:history()[3].status)
  end)

  it("keeps to its targets", function()
    local function declare(content)
      return function(stack)
        local p = stack:add("p", file("p", content), ON)
        stack:add("q", file("q", content), on({ after = { p } }))
        stack:add("r", file("r", content), ON)
      end
    end
    assert.matches("'q' needs 'p'", failure(up, declare("1"), { target = { "q" } }).msg)
    up(nil, { target = { "p" } })
    assert.equal("p=1", tree())
    up()
    up(declare("2"), { target = { "p" }, target_dependents = true })
    assert.equal("p=2 q=2 r=1", tree())
    local stack = world.stack
    assert.matches("what 'q' depends on", failure(stack.destroy, stack, { target = { "p" } }).msg)
    assert.equal(
      "delete q, delete p",
      steps(stack:destroy({ target = { "p" }, target_dependents = true }))
    )
    assert.equal("r=1", tree())
  end)

  it("finds drift only when it refreshes", function()
    up(function(stack)
      stack:add("d", std.directory(root .. "/d"), ON)
      stack:add("p", file("d/p", "1"), ON)
      stack:add("q", file("q", "1"), ON)
    end)
    process.check({ "rm", "-r", root .. "/d" })
    files.write(root .. "/q", "2")
    assert.is_false(up().changed)
    assert.equal("create d, create p, update q", steps(preview(nil, { refresh = true })))
    assert.equal("update q", steps(world.stack:refresh({ target = { "q" } })))
    assert.same({ delete = 2, update = 1 }, world.stack:refresh().counts)
    up()
    assert.equal("d/ d/p=1 q=1", tree())
    assert.is_false(world.stack:refresh().changed)
  end)

  it("stops if a source changes after the preview", function()
    files.write(world.project .. "/source", "1")
    local err = failure(up, one("f", std.file(root .. "/x", { source = "source" })), {
      confirm = function()
        return files.write(world.project .. "/source", "22")
      end,
    })
    assert.equal("moonherd/stack-changed", err.kind)
    assert.equal("", tree())
  end)

  it("works on hosts at once, up to the limit, and batches each one's steps", function()
    local running, most, batches = 0, 0, 0
    world.herd.subscribe(function(event)
      running = running + (({ stack_batch_start = 1, stack_batch_finish = -1 })[event.type] or 0)
      batches, most =
        batches + (event.type == "stack_batch_start" and 1 or 0), math.max(most, running)
    end)
    up(function(stack)
      for i = 1, 10 do
        stack:add("f" .. i, file(i, ""), { on = i % 2 == 0 and "a" or "b" })
      end
    end)
    assert.same({ 2, 2 }, { most, batches })
    most = 0
    world.stack:destroy({ parallel = 1 })
    assert.equal(1, most)
  end)

  it("lets policies warn, and stop an update before any change", function()
    files.write(
      world.project .. "/pack.lua",
      [[return { name = "house", rules = {
        { name = "modes", level = "mandatory", type = "file", resource = function(it)
          return it.properties.mode == "0666" and "anyone may write it" or nil end },
        { name = "few", level = "advisory", stack = function(all) return #all > 1 and "many" or nil end },
      } }]]
    )
    local opts = { policy_packs = { "pack.lua" } }
    local function declare(mode)
      return function(stack)
        local printed = stack:add("c", std.command("echo 0666"), ON)
        stack:add("f", file("f", "", { mode = mode or printed.output }), ON)
      end
    end
    local violations = failure(up, declare("0666"), opts).details.violations
    assert.same({ "anyone may write it", "many" }, { violations[1].message, violations[2].message })
    assert.equal("moonherd/stack-unknown", failure(world.stack.history, world.stack).kind)
    violations = failure(up, declare(), opts).details.violations
    assert.matches("only the update can tell", violations[1].message)
    assert.equal("moonherd/stack-unknown", failure(world.stack.history, world.stack).kind)
    up(nil, tables.merge(opts, { target = { "c" } }))
    assert.equal("anyone may write it", failure(up, nil, opts).details.violations[1].message)
    assert.equal("", tree())
    assert.equal("advisory", up(declare("0644"), opts).violations[1].level)
  end)

  it("asks a rule again before the step, if it lets what is unknown pass", function()
    files.write(
      world.project .. "/pack.lua",
      [[return { name = "house", rules = { { name = "modes", level = "mandatory", resource = function(it)
        return not it.unknown.mode and it.properties.mode == "0666" and "open" or nil end } } }]]
    )
    local opts = { policy_packs = { "pack.lua" } }
    assert.same(
      {},
      preview(function(stack)
        stack:add(
          "f",
          file("f", "", { mode = stack:add("c", std.command("echo 0666"), ON).output }),
          ON
        )
      end, opts).violations
    )
    assert.matches("^f on a: .*mandatory", failure(up, nil, opts).msg)
    assert.equal("", tree())
  end)

  it("deletes to make room only once all that the successor depends on is done", function()
    local function declare(version, build)
      return function(stack)
        local built = stack:add("build", std.command(build), ON)
        stack:add("run", logging(version, { triggers = version }), on({ after = { built } }))
      end
    end
    up(declare("1", "true"))
    failure(up, declare("2", "false"))
    assert.equal("log=1\n", tree())
    local order = "update build, delete-replaced run, replace run"
    assert.same({ order, order }, { steps(preview(declare("2", ":"))), steps(up()) })
    assert.equal("log=1\nun1\n2\n", tree())
  end)

  for _, first in ipairs({ true, false }) do
    it(
      "runs no script for triggers that turn out unchanged, deleting first: " .. tostring(first),
      function()
        local function declare(command)
          return function(stack)
            local version = stack:add("version", std.command(command), ON).output
            stack:add(
              "run",
              logging("x", { triggers = version }),
              on({ delete_before_replace = first })
            )
          end
        end
        up(declare("echo 1"))
        assert.same({ update = 1, replace = 1 }, preview(declare("echo  1")).counts)
        assert.same({ update = 1, same = 1 }, up().counts)
        assert.equal("log=x\n", tree())
        assert.same({ update = 1, replace = 1 }, up(declare("echo 2")).counts)
        assert.equal(first and "log=x\nunx\nx\n" or "log=x\nx\nunx\n", tree())
        assert.equal(2, #world.stack:export().entries)
      end
    )
  end

  it("knows a secret line again under another name, and keeps it secret", function()
    local secret = world.herd.sensitive("hunter2")
    local line = std.line(root .. "/x", { line = secret, create = true })
    up(one("old", line))
    assert.same({ same = 1 }, up(one("new", line)).counts)
    assert.equal("x=hunter2\n", tree())
    assert.is_nil(json.encode(world.stack:export()):find("hunter2"))
    world.stack:import(world.stack:export())
    world.stack:destroy()
    assert.equal("", tree())
  end)

  it("neither shows nor stores environment values, although they are not marked", function()
    local function declare(value)
      return one("c", std.command("echo ${#A}", { env_vars = { A = value } }))
    end
    local hidden = { hidden = "sensitive" }
    assert.same(hidden, up(declare("hunter2")).steps[1].changes.env_vars)
    assert.same(hidden, preview(declare("hunter3")).steps[1].changes.env_vars)
    local export = world.stack:export()
    assert.is_nil(json.encode(export):find("hunter2"))
    world.stack:import(export)
    assert.is_false(up(declare("hunter2")).changed)
  end)

  it("encrypts parameters and outputs that have a secret's name, although not marked", function()
    local stack = world.herd.stack({
      name = "named",
      parameters = { db_password = "String", size = "Integer" },
      declare = function(_, params)
        return { login = { api_key = params.db_password }, size = params.size }
      end,
    })
    stack:up({ params = { db_password = "hunter2", size = 31 } })
    local store = require("moonherd.store").open(stack.runtime)
    local stored = json.encode({ store:query("SELECT * FROM stack_settings"), stack:export() })
    assert.is_nil(stored:find("hunter2"))
    assert.matches('"size":31', stored)
    assert.same({ login = { api_key = "hunter2" }, size = 31 }, stack:up().outputs)
  end)

  it("changes nothing if the store has no key for what it would have to encrypt", function()
    local shared = support.open(require("tests.support.postgres").url())
    for _, case in ipairs({ { env_vars = { A = "1" } }, { outputs = { token = "t" } } }) do
      local err = failure(shared.up, function(stack)
        local first = stack:add("f", file("x", "1"), ON)
        stack:add("c", std.command("true", { env_vars = case.env_vars }), on({ after = { first } }))
        return case.outputs
      end)
      assert.same({ "moonherd/store-key", "" }, { err.kind, tree() })
    end
  end)

  it("does not show the secret that a file held", function()
    up(one("f", file("x", world.herd.sensitive("hunter2"), { mode = "0644" })))
    local result = preview(one("f", file("x", "none", { mode = "0644", diff = true })))
    assert.same({ hidden = "sensitive" }, result.steps[1].changes.content)
  end)

  it("says when a replacement takes over what is there already", function()
    up(one("f", file("x", "1")))
    files.write(root .. "/y", "theirs")
    assert.matches("there already", preview(one("f", file("y", "1"))).steps[1].note)
    assert.equal("as asked", preview(one("f", file("x", "1")), { replace = { "f" } }).steps[2].note)
  end)

  it("leaves the group of a user's name, unless it came with the user", function()
    needs.root()
    process.check("groupadd -g 4401 named; groupadd -g 4402 implied")
    up(function(stack)
      for name, group in pairs({ named = "named", implied = false, own = false }) do
        stack:add(name, std.user(name, { group = group or nil, create_home = false }), ON)
      end
    end)
    assert.is_false(up(nil, { refresh = true }).changed)
    world.stack:destroy()
    local groups = process.run({ "getent", "group", "named", "implied", "own" }).stdout
    assert.equal("named:x:4401:\nimplied:x:4402:\n", groups)
  end)

  it("saves parameters for each instance, and encrypts all that comes of a secret", function()
    local place = files.scratch()
    world = support.open(place .. "/store.db")
    local heard = {}
    world.herd.subscribe(function(event)
      heard[#heard + 1] = event.type:find("^stack") and json.encode(event) or nil
    end)
    world.up(function(stack, params)
      local echo = stack:add("echo", std.command({ "echo", params.token or "none" }), ON)
      local name = "f" .. tostring(params.size) .. "\xE9"
      stack:add("f", file(name, (params.token or "") .. echo.output:map(string.upper)), ON)
      return { echoed = echo.output }
    end, { params = { size = 1, token = world.herd.sensitive("hunter2") } })
    assert.equal("hunter2HUNTER2", files.read(root .. "/f1\xE9"))
    assert.is_false(world.up().changed)
    assert.equal("hunter2", world.stack:output().echoed:unwrap())
    world.up(nil, { stack = "other" })
    assert.equal("NONE", files.read(root .. "/fnil\xE9"))

    local export = world.stack:export()
    local all = table.concat(heard)
      .. json.encode(export)
      .. process.check("cat " .. place .. "/*.db " .. place .. "/*-wal")
    assert.is_nil(all:lower():find("hunter2"))
    assert.is_nil(all:find(world.herd.sha256("hunter2HUNTER2")))

    local stack = world.stack
    assert.matches("not of", failure(stack.import, stack, export, { stack = "other" }).msg)
    stack:import(tables.merge(export, { entries = json.array() }))
    assert.equal(2, world.preview().counts.create)
    stack:import(export)
    export.entries[2].made = "yes"
    assert.matches("entry 2.*'made'", failure(stack.import, stack, export).msg)
    assert.is_false(world.up().changed)
  end)

  it("deletes nothing on a host whose name has come to mean another", function()
    local place = files.scratch() .. "/store.db"
    support.open(place).up(one("f", file("x", "1")))
    local moved = { name = "a", uri = "ssh://127.0.0.1:" .. process.free_port() }
    local stack = support.open(place, { inventory = { targets = { moved } } }).stack
    assert.equal("moonherd/stack-host-moved", failure(stack.destroy, stack).kind)
    assert.equal("delete f", steps(stack:forget({ "a" })))
    assert.equal("x=1", tree())
  end)
end)

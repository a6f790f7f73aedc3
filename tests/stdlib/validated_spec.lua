local files = require("tests.support.files")
local needs = require("tests.support.needs")
local process = require("tests.support.process")
local resources = require("tests.support.resources")
local stacks = require("tests.support.stacks")
local std = require("moonherd.stdlib")

local apply = resources.apply
local statuses = resources.statuses

local target, dir, log

local function shell(script, ...)
  return process.check({ "sh", "-ec", script, "sh", ... })
end

local function state()
  return shell(
    [[cd "$1"; find . -printf '%p %y %m %U:%G %l\n' -type f -exec sha256sum {} + | sort]],
    dir
  )
end

local function journals()
  return shell("ls -A /var/tmp /tmp | grep -e moonherd-saved -e moonherd-lock || :")
end

local function file(name, content)
  return std.file(dir .. "/" .. name, { content = content })
end

---A check that notes that it ran, and accepts all but the word "bad".
local function check()
  return ("echo check >>%s; ! grep -r bad %s"):format(log, dir)
end

local function restart(watched)
  return std.command("echo restart >>" .. log, { watch = { watched } })
end

---Has a controller of its own add a line to the main file, in a group.
local function start_adding(line, command)
  local site = [[
    local std = require("moonherd.stdlib")
    return { std.validated(%q, { std.line(%q, { line = %q }) }) }
  ]]
  local cwd = files.directory({ ["site.lua"] = site:format(command, dir .. "/main", line) })
  local words = { files.build .. "/bin/moonherd", "apply", "site.lua", "-t", "localhost" }
  return process.start(words, { cwd = cwd })
end

setup(function()
  needs.root()
  target = resources.localhost()
end)

before_each(function()
  dir = files.shared_directory()
  files.write_tree(dir, { main = "one\n", gone = "g" })
  log = files.directory({ log = "" }) .. "/log"
end)

describe("std.validated #plain", function()
  local function every_kind_of_change(word)
    local source = files.directory({ ["was_link/x"] = "x", was_directory = "f", new = "\0" })
    files.write_tree(dir, { ["tree/was_directory/old"] = "o", ["tree/stray"] = "s", mode = "" })
    shell(
      [[cd "$1"; ln -s main link; ln -s .. tree/was_link; chown bin gone; chmod 4750 gone]],
      dir
    )
    return {
      std.line(dir .. "/main", { line = "two" }),
      std.block(dir .. "/main", { name = "b", content = word }),
      std.file(dir .. "/gone", { absent = true }),
      std.file(dir .. "/mode", { mode = "0600", owner = "daemon" }),
      std.link(dir .. "/link", { to = "mode" }),
      std.directory(dir .. "/deep/er"),
      file("deep/er/" .. resources.HOSTILE, ("long\n"):rep(20000)),
      file("binary", "a\0b"),
      std.directory(dir .. "/tree", { source = source, purge = true, mode = "0700" }),
    }
  end

  it("makes all changes, checks once, and notifies", function()
    local members = every_kind_of_change("good")
    local group = std.validated(check(), members)
    local list = { group, restart(group), restart(members[1]) }
    local before = state()
    local predicted = apply(target, list, { noop = true })
    assert.equal(before, state())
    assert.matches("+two", predicted.resources[1].changes.content.diff, 1, true)
    local result = apply(target, list)
    assert.equal(statuses(predicted), statuses(result))
    assert.equal(12, result.counts.changed)
    assert.equal("a\0b", files.read(dir .. "/binary"))
    assert.is_false(apply(target, list).changed)
    assert.equal("check\nrestart\nrestart\n", files.read(log))
    assert.equal("", journals())
  end)

  it("puts all back if the check fails, and notifies nobody, then or later", function()
    local group = std.validated(check(), every_kind_of_change("bad"))
    local before = state()
    local result = target:apply({ group, restart(group) }, { catch_errors = true })
    assert.matches(
      "main:bad\nThe check failed with exit code 1.\nEverything was put",
      result.error.msg
    )
    assert.equal(("skipped "):rep(9) .. "failed skipped", statuses(result))
    assert.is_true(result.resources[1].put_back)
    assert.equal(before, state())

    group = std.validated(check(), { file("main", "one\n") })
    assert.is_false(apply(target, { group, restart(group) }).changed)
    assert.equal("check\n", files.read(log))
    assert.equal("", journals())
  end)

  it("puts all back if a change fails, and changes nothing if one cannot be made", function()
    local before = state()
    for member, why in pairs({
      [std.file(dir .. "/x", { owner = "no-such-user" })] = "The change of file .*/x failed",
      [file("missing/x", "")] = "does not exist",
      [std.directory(dir .. "/sub", { absent = true, recursive = true })] = "not be put back",
    }) do
      shell([[mkdir -p "$1/sub"]], dir)
      local group = std.validated(check(), { file("main", "new"), member })
      assert.matches(why, resources.failure(target, group))
      shell([[rmdir "$1/sub"]], dir)
      assert.equal(before, state())
    end
    assert.equal("", files.read(log))
  end)

  it("puts back in place what a user without root edited in place", function()
    shell([[chmod 755 "$1"; chmod 666 "$1/main"]], dir)
    local before = state()
    local group = std.validated("false", { std.line(dir .. "/main", { line = "two" }) })
    local result = target:apply(group, { run_as = "daemon", catch_errors = true })
    assert.matches("Everything was put back", result.error.msg)
    assert.equal(before, state())
  end)

  it("puts all back when the controller is stopped or killed during the check", function()
    local before = state()
    for _, signal in ipairs({ "sigint", "sigkill" }) do
      files.write(log, "")
      local run = start_adding("two", ("echo >%s; trap '' TERM; sleep 600"):format(log))
      process.wait_until(function()
        return files.read(log) ~= ""
      end, "the check")
      assert.equal("one\ntwo\n", files.read(dir .. "/main"))
      run:signal(signal)
      run:wait()
      process.wait_until(function()
        return journals() == ""
      end, "the files to be put back")
      assert.equal(before, state())
    end
  end)

  it("goes on putting back many files after the cancelled job is killed #long", function()
    local source = files.directory({})
    shell([[for d in "$1" "$2"; do cd "$d"; seq -f "$d%g" 200 | split -l1; done]], source, dir)
    local before = state()
    local group = std.validated(("echo >%s; sleep 600"):format(log), {
      std.directory(dir, { source = source }),
    })
    local herd = require("moonherd").new({ project = files.scratch() })
    local applying = herd.background(function()
      herd.apply("localhost", group)
    end)
    while files.read(log) == "" do
      herd.sleep(0.05)
    end
    applying:cancel()
    pcall(applying.wait, applying)
    process.wait_until(function()
      return journals() == ""
    end, "the files to be put back", 120)
    assert.equal(before, state())
  end)

  it("checks in the next run what a killed script left unchecked", function()
    local kills =
      [[[ -s %s ] || { echo >%s; kill -9 $(echo /tmp/.moonherd-lock.* | cut -d. -f4); }; false]]
    local group = std.validated(kills:format(log, log), { file("main", "new") })
    resources.failure(target, group)
    assert.equal("new", files.read(dir .. "/main"))
    assert.matches("Everything was put back", resources.failure(target, group))
    assert.equal("one\n", files.read(dir .. "/main"))
    assert.equal("", journals())
  end)

  it("loses no edit of another run to putting back", function()
    local runs = {}
    for i = 1, 6 do
      runs[i] = start_adding((i % 2 == 0 and "bad" or "good") .. i, check())
    end
    for _, run in ipairs(runs) do
      run:wait()
    end
    assert.equal("good1\ngood3\ngood5\none\n", shell([[sort "$1/main"]], dir))
  end)

  it("refuses resources that cannot be put back", function()
    for _, member in ipairs({ std.command("true"), std.package("x"), std.validated("true", {}) }) do
      local ok, err = pcall(std.validated, "true", { member })
      assert.is_false(ok)
      assert.matches("cannot be put back", tostring(err))
    end
  end)

  it("notifies a play's handlers and watchers only when it stands", function()
    local herd = require("moonherd").new({ project = files.scratch() })
    local function play(content)
      local member = file("main", content)
      files.write(log, "")
      herd.play({
        targets = "localhost",
        gather_facts = false,
        tasks = {
          { std.validated(check(), { member }), notify = "reload", ignore_errors = true },
          restart(member),
        },
        handlers = { { name = "reload", "echo reload >>" .. log } },
      })
      return files.read(log)
    end
    assert.equal("check\n", play("bad"))
    assert.equal("", play("one\n"))
    assert.equal("check\nrestart\nreload\n", play("good"))
  end)

  describe("in a stack", function()
    after_each(stacks.close_all)

    local function declare(content)
      return function(stack)
        local word = stack:add("word", std.command("echo word"), { on = "a" })
        local main = file("main", content)
        local group = std.validated(check(), { main, file("new", word.output .. content) })
        stack:add("conf", group, { on = "a" })
        stack:add("restart", restart(group), { on = "a" })
        stack:add("member", restart(main), { on = "a" })
      end
    end

    it("is updated as a whole, and destroy leaves what was there before", function()
      local world = stacks.open()
      local before = state()
      stacks.failure(world.up, declare("bad"))
      assert.equal(before, state())
      world.up(declare("good"))
      assert.equal("gone=g main=good new=wordgood", stacks.tree(dir))
      assert.equal("check\ncheck\nrestart\nrestart\n", files.read(log))
      assert.equal("", stacks.steps(world.up()))

      files.write(log, "")
      local preview = world.preview(declare("bad"))
      assert.matches("+bad", preview.steps[1].changes.content.diff, 1, true)
      stacks.failure(world.up)
      world.up(declare("good"))
      assert.equal("check\n", files.read(log))
      world.up(declare("better"), { target = { "conf" } })
      assert.equal("gone=g main=better new=wordbetter", stacks.tree(dir))
      world.stack:destroy()
      assert.equal("gone=g main=better", stacks.tree(dir))
    end)
  end)
end)

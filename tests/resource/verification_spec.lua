local files = require("tests.support.files")
local herd = require("moonherd")
local resources = require("tests.support.resources")
local std = require("moonherd.stdlib")
local tables = require("moonherd.base.tables")

local apply, failure, statuses = resources.apply, resources.failure, resources.statuses
local sh = herd.sh

local target, dir

setup(function()
  target = resources.localhost()
end)

before_each(function()
  dir = files.directory()
end)

local defined = 0

---A type for a word in a file. Its change is whatever its property `script` says.
local function word_type(fields)
  defined = defined + 1
  local function run_script(want)
    return sh("cd %s; path=%s\n", dir, want.name) .. want.script
  end
  return herd.resource(tables.merge({
    name = "word" .. defined,
    key = "name",
    properties = {
      name = "String",
      word = { type = "Optional[String]", sensitive = true },
      script = "Optional[String]",
    },
    probe = function(want)
      return sh("cd %s; [ ! -e %s ] || cat %s", dir, want.name, want.name)
    end,
    read = function(_, found)
      return found.text ~= "" and { word = found.text } or nil
    end,
    change = run_script,
    remove = run_script,
  }, fields))
end

local function attempt(list, opts)
  return target:apply(list, tables.merge({ catch_errors = true }, opts))
end

describe("a change that its probe does not see #plain", function()
  it("fails, says how it differs, and stops what follows", function()
    local word = word_type()
    local result = attempt({
      word("a", { word = "x", script = "echo y >a" }),
      std.command("touch after", { cwd = dir }),
    })
    assert.equal("failed skipped", statuses(result))
    assert.matches("word%d+ a: after the change, word is y, not x$", result.error.msg)
    assert.same({ "a" }, files.list(dir))
    assert.matches("it does not exist$", failure(target, word("b", { word = "x", script = ":" })))
    assert.matches("it still exists$", failure(target, word("a", { absent = true, script = ":" })))
  end)

  it("does not show a secret in saying so", function()
    local secret =
      word_type()("a", { word = herd.sensitive("hunter2"), script = "printf hun%s ter3 >a" })
    local result = attempt(secret)
    assert.matches("word still differs$", result.error.msg)
    assert.is_nil(herd.json.encode(result):find("hunter"))
  end)

  it("fails if it was made by a function", function()
    local word = word_type({
      change = function(want)
        return function()
          files.write(dir .. "/" .. want.name, "x")
        end
      end,
    })
    assert.equal(
      "changed failed",
      statuses(attempt({ word("a", { word = "x" }), word("b", { word = "y" }) }))
    )
  end)

  it("fails by itself among neighbours that were changed together", function()
    local word = word_type({
      together = function()
        return "all"
      end,
      change_all = function()
        return sh("cd %s; echo x >a; echo y >b; rm c; echo x >d", dir)
      end,
    })
    files.write(dir .. "/c", "x")
    local list = tables.map({ "a", "b", "c", "d" }, function(name)
      return word(name, { word = "x", script = "false" })
    end)
    assert.equal("changed failed failed changed", statuses(attempt(list)))
  end)

  it("fails even if a later change in its job fails too", function()
    local word = word_type({
      touches = function(want)
        return { dir .. "/" .. want.name }
      end,
    })
    local list = {
      word("a", { word = "x", script = "echo x >a" }),
      word("b", { word = "x", script = ":" }),
      word("c", { word = "x", script = "false" }),
      word("d", { word = "x", script = "echo x >d" }),
    }
    assert.equal("changed failed failed skipped", statuses(attempt(list)))
    assert.same({ "a" }, files.list(dir))
  end)

  it("fails if the probe itself then fails", function()
    local message = failure(target, word_type()("a", { word = "x", script = "mkdir a" }))
    assert.matches("after the change, the probe ended with exit code 1", message)
  end)

  it("is looked for again after a new login, for a type that asks for one", function()
    local word = word_type({
      reconnect = true,
      probe = function(want)
        -- The probe that is in the same shell as the change sees nothing.
        return sh('cd %s; [ "$(cat shell)" = "$herd_mark" ] || cat %s || :', dir, want.name)
      end,
    })
    local script = 'echo "$herd_mark" >shell; echo x >"$path"'
    assert.equal("changed", statuses(attempt(word("a", { word = "x", script = script }))))
    assert.matches("word is x, not y$", failure(target, word("b", { word = "y", script = script })))
  end)

  it("passes for an imperative type, and for an act that a watched change called for", function()
    local act = word_type({ imperative = true })
    assert.equal("changed", statuses(attempt(act("a", { script = ":" }))))
    local watcher = word_type({
      watch = true,
      diff = function(want)
        return want.notified ~= false and { restart = { to = true } } or nil
      end,
    })
    local conf = std.file(dir .. "/conf")
    local list = { conf, watcher("b", { script = ":", watch = conf }) }
    assert.equal("changed changed", statuses(attempt(list)))
  end)
end)

describe("a change that exits with 75 #plain", function()
  it("is decided again, and the rest follows once", function()
    local script = "if [ -e tried ]; then echo x >a; else touch tried; exit 75; fi"
    local list = {
      word_type()("a", { word = "x", script = script }),
      std.command("echo ran >>log", { cwd = dir }),
    }
    assert.equal("changed changed", statuses(apply(target, list)))
    assert.equal("ran\n", files.read(dir .. "/log"))
  end)

  it("is not, if it is a command", function()
    local command = std.command("echo ran >>log; exit 75", { cwd = dir, unless = "false" })
    assert.matches("exit code 75", failure(target, command))
    assert.equal("ran\n", files.read(dir .. "/log"))
  end)

  it("fails in the end #long", function()
    assert.matches("exit code 75", failure(target, word_type()("a", { script = "exit 75" })))
  end)
end)

describe("a type that waits #plain", function()
  local ready = herd.resource({
    name = "ready",
    key = "name",
    properties = { name = "String" },
    waits = true,
    probe = function(want)
      return sh("cd %s; echo asked >>log; [ ! -e %s ] || echo yes", dir, want.name)
    end,
    read = function(_, found)
      return found.text == "yes" and {} or error("it did not come", 0)
    end,
  })

  it("is asked once, in its own turn, and stops the rest if it fails", function()
    local list =
      { std.file(dir .. "/a"), ready("a"), ready("b"), std.file(dir .. "/c"), ready("c") }
    assert.equal("changed unchanged failed skipped skipped", statuses(attempt(list)))
    assert.equal("asked\nasked\n", files.read(dir .. "/log"))
  end)

  it("is asked in a dry run only if no change was left out", function()
    assert.equal("failed", statuses(attempt(ready("a"), { noop = true })))
    local result = attempt({ std.file(dir .. "/a"), ready("a") }, { noop = true })
    assert.equal("changed unchanged", statuses(result))
    assert.is_true(result.resources[2].uncertain)
    assert.equal("asked\n", files.read(dir .. "/log"))
  end)
end)

describe("applies that edit one file at once #plain", function()
  it("take turns, so that even a type without a lock loses nothing", function()
    local entry = herd.resource({
      name = "entry",
      key = "name",
      properties = { name = "String" },
      file = function()
        return dir .. "/list", true
      end,
      read = function(want, found)
        return { text = found.file.text, exists = found.file.text:find(want.name, 1, true) ~= nil }
      end,
      change = function(want, have)
        return sh("printf %%s %s >%s/list", have.text .. want.name, dir)
      end,
    })
    files.write(dir .. "/list", "")
    local futures = {}
    for name in ("abcdefghij"):gmatch(".") do
      table.insert(
        futures,
        herd.background(function()
          apply(target, entry(name))
        end)
      )
    end
    herd.wait(futures)
    assert.equal(10, #files.read(dir .. "/list"))
  end)
end)

local files = require("tests.support.files")
local herd = require("moonherd")
local needs = require("tests.support.needs")
local process = require("tests.support.process")
local resources = require("tests.support.resources")
local std = require("moonherd.stdlib")
local uv = require("luv")

local HOSTILE, apply, failure = resources.HOSTILE, resources.apply, resources.failure

local target, dir

local function snapshot()
  return resources.snapshot(dir)
end

local function empty()
  assert.same({}, files.list(dir))
end

local function run(...)
  local words = { ... }
  return function()
    process.check(words)
  end
end

local function owner(path)
  return (process.check({ "stat", "-c", "%U:%G", path }):gsub("\n", ""))
end

setup(function()
  needs.root()
  target = resources.localhost()
end)

before_each(function()
  dir = files.directory()
end)

describe("std.file", function()
  for kind, content in pairs({
    text = HOSTILE .. "\n",
    empty = "",
    binary = "a\0b\255",
    long = ("0123456789abcde\n"):rep(50000),
  }) do
    it("goes through its life with a hostile name and " .. kind .. " content", function()
      local path = dir .. "/" .. HOSTILE
      resources.lifecycle(target, {
        resource = std.file(
          path,
          { content = content, mode = "4754", owner = "daemon", group = 2 }
        ),
        snapshot = snapshot,
        absent = empty,
        present = function()
          assert.same({ [HOSTILE] = content }, files.read_tree(dir))
          assert.same({ "4754", "daemon:bin" }, { files.mode(path), owner(path) })
        end,
        drifts = {
          function()
            files.append(path, "more")
          end,
          run("chmod", "600", path),
          run("chown", "root:root", path),
        },
      })
    end)
  end

  it("keeps the owner and mode in an edit, and shows a unified diff", function()
    local path = files.write(dir .. "/f", "a\nb\n", "604")
    process.check({ "chown", "daemon:bin", path })
    local changes = apply(target, std.file(path, { content = "a\nc\n" })).resources[1].changes
    assert.same({ content = { diff = "@@ -1,2 +1,2 @@\n a\n-b\n+c\n" } }, changes)
    assert.same({ "604", "daemon:bin" }, { files.mode(path), owner(path) })
  end)

  it("shows no diff of secrets, or of what others may not read", function()
    local function change(path, properties)
      properties.content = properties.content or "new\n"
      local result = apply(target, std.file(path, properties))
      return result.resources[1].changes.content, herd.json.encode(result)
    end
    local hidden = { hidden = "others may not read the file" }
    assert.same(hidden, (change(files.write(dir .. "/a", "old\n", "640"), { mode = "644" })))
    assert.same(hidden, (change(dir .. "/b", { mode = "600" })))
    files.write(dir .. "/private/c", "old\n", "644")
    process.check({ "chmod", "700", dir .. "/private" })
    assert.same(hidden, (change(dir .. "/private/c", {})))
    assert.matches("+new", change(dir .. "/d", { mode = "600", diff = true }).diff, 1, true)

    local shown, all = change(dir .. "/e", { content = herd.sensitive("hunter2"), diff = true })
    assert.same({ hidden = "sensitive" }, shown)
    assert.is_nil(all:find("hunter2"))
    assert.same({ "hunter2", "600" }, { files.read(dir .. "/e"), files.mode(dir .. "/e") })
  end)

  it("takes its content from a source or a template, and sees an edit of either", function()
    local source = files.write(files.scratch() .. "/source", "<%= n %>\r\n")
    local list = {
      std.file(dir .. "/copy", { source = source }),
      std.file(dir .. "/rendered", { template = source, vars = { n = 1 } }),
    }
    apply(target, list)
    assert.same({ copy = "<%= n %>\r\n", rendered = "1\n" }, files.read_tree(dir))
    files.write(source, "<%= n + 1 %>")
    apply(target, list)
    assert.same({ copy = "<%= n + 1 %>", rendered = "2" }, files.read_tree(dir))
  end)

  it("leaves the content alone if none is given", function()
    files.write(dir .. "/old", "kept")
    apply(target, { std.file(dir .. "/old", { mode = "0600" }), std.file(dir .. "/new") })
    assert.same({ old = "kept", new = "" }, files.read_tree(dir))
  end)

  it("lets only valid content go live, and keeps a backup", function()
    local path = files.write(dir .. "/my conf", "good 1\n", "640")
    local function conf(content)
      return std.file(path, { content = content, validate = "grep good %s", backup = true })
    end
    assert.matches("did not pass validate", failure(target, conf("bad\n")))
    assert.same({ ["my conf"] = "good 1\n" }, files.read_tree(dir))
    local backup = apply(target, conf("good 2\n")).resources[1].output:match("old file as (.*)\n")
    assert.same({ "good 2\n", "good 1\n" }, { files.read(path), files.read(backup) })
    assert.equal("640", files.mode(backup))
  end)

  it("leaves the old file whole, and nothing else, when it is interrupted", function()
    local path, signal = files.write(dir .. "/f", "old"), files.scratch() .. "/waiting"
    local slow =
      std.file(path, { content = "new", validate = ": %s; touch " .. signal .. "; sleep 60" })
    target.runtime:enter(function()
      local future = herd.background(function()
        target:apply(slow)
      end)
      while not files.exists(signal) do
        herd.sleep(0.01)
      end
      future:cancel()
      pcall(future.wait, future)
    end)
    process.wait_until(function()
      return #files.list(dir) == 1
    end)
    assert.equal("old", files.read(path))
  end)

  it("leaves the old file whole when the disk is full", function()
    process.check({ "mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", dir })
    local path = files.write(dir .. "/f", "old")
    assert.matches("No space", failure(target, std.file(path, { content = ("x"):rep(1 << 20) })))
    assert.same({ "f" }, files.list(dir))
    assert.equal("old", files.read(path))
  end)

  it("neither follows a link nor replaces another kind of thing", function()
    files.write_tree(dir, { real = "mine", sub = {} })
    assert(uv.fs_symlink("real", dir .. "/link"))
    local before = snapshot()
    assert.matches("a link is there", failure(target, std.file(dir .. "/link", { content = "" })))
    assert.matches(
      "a directory is there",
      failure(target, std.file(dir .. "/sub", { absent = true }))
    )
    assert.matches("/no does not exist", failure(target, std.file(dir .. "/no/f")))
    assert.equal(before, snapshot())
  end)

  it("refuses wrong properties where they are written", function()
    for message, properties in pairs({
      ["Did you mean 'content'"] = { contents = "" },
      ["'mode' expects"] = { mode = 644 },
      ["octal"] = { mode = "rw" },
      ["only one of"] = { content = "", source = "x" },
      ["cannot be the name"] = { owner = "a:b" },
      ["cannot be sensitive"] = { owner = herd.sensitive("a") },
      ["needs a %%s"] = { validate = "true" },
    }) do
      local ok, err = pcall(function()
        local _ = std.file("/f", properties)
      end)
      assert.is_false(ok)
      assert.matches("files_spec.lua:%d+: file /f: .*" .. message, tostring(err))
    end
    assert.matches("absolute path", tostring(select(2, pcall(std.file, "~/f"))))
  end)
end)

describe("std.directory #plain", function()
  it("goes through its life", function()
    local path = dir .. "/" .. HOSTILE
    resources.lifecycle(target, {
      resource = std.directory(path .. "/", { mode = "0750", owner = "daemon" }),
      snapshot = snapshot,
      absent = empty,
      present = function()
        assert.same({ "750", "daemon:root" }, { files.mode(path), owner(path) })
      end,
      drifts = { run("chmod", "g+s", path), run("chown", "bin", path) },
    })
  end)

  it("makes what is missing above it", function()
    apply(target, std.directory(dir .. "/a/b"))
    assert.same({ "755", "755" }, { files.mode(dir .. "/a"), files.mode(dir .. "/a/b") })
  end)

  it("removes other data only when told to", function()
    files.write(dir .. "/d/.data", "")
    assert.matches("other data", resources.remove(target, std.directory(dir .. "/d")).kept)
    assert.matches("other data", failure(target, std.directory(dir .. "/d", { absent = true })))
    assert.is_true(files.exists(dir .. "/d/.data"))
    apply(target, std.directory(dir .. "/d", { absent = true, recursive = true }))
    empty()
  end)
end)

describe("std.link #plain", function()
  it("goes through its life", function()
    local path = dir .. "/" .. HOSTILE
    resources.lifecycle(target, {
      resource = std.link(path, { to = HOSTILE .. "\n" }),
      snapshot = snapshot,
      absent = empty,
      present = function()
        assert.same({ [HOSTILE] = "-> " .. HOSTILE .. "\n" }, files.read_tree(dir))
      end,
      drifts = { run("ln", "-sfn", files.directory(), path) },
    })
  end)

  it("does not replace a file", function()
    assert.matches(
      "a file is there",
      failure(target, std.link(files.write(dir .. "/f", ""), { to = "x" }))
    )
  end)
end)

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

describe("std.archive #plain", function()
  local function pack(command, tree)
    local work = files.directory(tree)
    process.check(command, { cwd = work })
    return work .. "/out"
  end

  for format, command in pairs({
    tar = "ln -s bin/run app-1/link; tar czf out app-1",
    zip = "ln -s bin/run app-1/link; zip -qry out.zip app-1; mv out.zip out",
  }) do
    it("goes through its life as " .. format, function()
      needs.program(format)
      local path, name = dir .. "/" .. HOSTILE, format == "tar" and HOSTILE or "a 'b'"
      local source = pack(command, { ["app-1"] = { ["bin/run"] = "#!/bin/sh\n", [name] = "x" } })
      resources.lifecycle(target, {
        resource = std.archive(path, { source = source, strip = 1, owner = "daemon" }),
        snapshot = snapshot,
        absent = empty,
        present = function()
          assert.same(
            { "x", "755" },
            { files.read(path .. "/" .. name), files.mode(path .. "/link") }
          )
          assert.equal("daemon:root", owner(path .. "/bin/run"))
        end,
        drifts = { run("rm", path .. "/link"), run("cp", "/etc/hosts", path .. "/" .. name) },
      })
    end)
  end

  it("leaves a directory that was there before, after a new version too", function()
    apply(target, std.archive(dir, { source = pack("tar cf out a", { a = "1" }) }))
    local second = std.archive(dir, { source = pack("tar cf out b", { b = "2" }) })
    apply(target, second)
    resources.remove(target, second)
    assert.is_true(files.exists(dir))
    empty()
  end)

  it("drops the last version's files, and never those of others", function()
    local one = pack("tar cf out a old", { a = "1", ["old/b"] = "1" })
    local two = std.archive(dir, { remote_source = pack("tar cf out a", { a = "2" }) })
    apply(target, std.archive(dir, { remote_source = one }))
    files.write(dir .. "/data", "theirs")
    apply(target, two)
    assert.same({ ".moonherd-archive", "a", "data" }, files.list(dir))
    assert.equal("2", files.read(dir .. "/a"))
    resources.remove(target, two)
    assert.same({ data = "theirs" }, files.read_tree(dir))
  end)

  it("changes nothing when the archive is broken", function()
    local broken = pack("seq 99999 >a; tar cz a | head -c 9999 >out", {})
    files.write(dir .. "/a", "old")
    failure(target, std.archive(dir, { source = broken }))
    assert.same({ a = "old" }, files.read_tree(dir))
  end)
end)

describe("std.git #plain", function()
  local repo

  local function commit(text, cwd)
    local script =
      "echo %s >f; git add f; git -c user.name=a -c user.email=a@b commit -qm c; git rev-parse HEAD"
    return process.check(script:format(text), { cwd = cwd or repo }):match("%x+")
  end

  before_each(function()
    repo = files.make_directories(files.directory() .. "/it's $(touch pwned)")
    process.check({ needs.program("git"), "init", "-q", "-b", "main", repo })
  end)

  it("goes through its life", function()
    local path, wanted = dir .. "/" .. HOSTILE, "1"
    commit(wanted)
    resources.lifecycle(target, {
      resource = std.git(path, { repo = repo, ref = "main", force = true }),
      snapshot = snapshot,
      absent = empty,
      present = function()
        assert.equal(wanted .. "\n", files.read(path .. "/f"))
      end,
      drifts = {
        run("cp", "/etc/hosts", path .. "/f"),
        function()
          wanted = "2"
          commit(wanted)
        end,
      },
    })
  end)

  it("checks out an annotated tag or a commit", function()
    local first = commit("1")
    commit("2")
    process.check("git -c user.name=a -c user.email=a@b tag -am v v2", { cwd = repo })
    commit("3")
    for ref, text in pairs({ v2 = "2\n", [first] = "1\n", HEAD = "3\n" }) do
      local checkout = std.git(dir, { repo = repo, ref = ref, depth = 1 })
      apply(target, checkout)
      assert.equal(text, files.read(dir .. "/f"))
      assert.is_false(apply(target, checkout).changed)
    end
    assert.matches(
      "no branch or tag 'v9'",
      failure(target, std.git(dir, { repo = repo, ref = "v9" }))
    )
  end)

  it("only empties a directory that was there before", function()
    local checkout = std.git(dir, { repo = repo })
    for _, text in ipairs({ "1", "2" }) do
      commit(text)
      apply(target, checkout)
    end
    resources.remove(target, checkout)
    assert.is_true(files.exists(dir))
    empty()
  end)

  it("loses no one's work", function()
    commit("1")
    local checkout = std.git(dir, { repo = repo })
    files.write(dir .. "/data", "")
    assert.matches("other data", failure(target, checkout))
    os.remove(dir .. "/data")
    apply(target, checkout)
    commit("2")
    files.write(dir .. "/f", "edit")
    assert.matches("has edits", failure(target, checkout))
    assert.matches("other data", resources.remove(target, checkout).kept)
    commit("mine", dir)
    assert.matches("other data", resources.remove(target, checkout).kept)
    assert.matches("commits on no branch", failure(target, checkout))
    assert.equal("mine\n", files.read(dir .. "/f"))
    process.check({ "git", "branch", "saved" }, { cwd = dir })
    apply(target, checkout)
    assert.equal("2\n", files.read(dir .. "/f"))
  end)
end)

local files = require("tests.support.files")
local herd = require("moonherd")
local needs = require("tests.support.needs")
local process = require("tests.support.process")
local resources = require("tests.support.resources")
local std = require("moonherd.stdlib")
local uv = require("luv")

local apply = resources.apply
local failure = resources.failure

local root
local user
local dir

local function sh(script)
  return process.check({ "sh", "-ec", script }, { cwd = dir })
end

---Owner, group, mode and access list.
local function attributes(name)
  return sh(("stat -c '%%U:%%G %%a' %s; getfacl -c %s"):format(name, name))
end

local function add(name, line)
  return std.line(dir .. "/" .. name, { line = line or "new" })
end

---Options for an apply in which a program is this script, which may go on to call "$real".
local function with_program(name, script)
  local bin = files.directory()
  local text = ("#!/bin/sh\nreal=%s\n%s\n"):format(needs.program(name), script)
  files.write(bin .. "/" .. name, text, "755")
  process.check({ "chmod", "755", bin })
  return { catch_errors = true, env_vars = { PATH = bin .. ":/usr/bin:/bin" } }
end

local function leftovers()
  return sh("find . /tmp /var/tmp -maxdepth 1 -name '.moonherd[.-]*'")
end

setup(function()
  needs.root()
  needs.program("getfacl")
  root = resources.localhost()
  user = resources.behind("env -C / setpriv --reuid daemon --regid daemon --clear-groups")
end)

before_each(function()
  dir = files.directory()
  sh("chmod 755 .")
end)

after_each(function()
  assert.equal("", leftovers())
end)

describe("an edit #plain", function()
  for title, prepare in pairs({
    ["of another owner"] = "chown daemon .; chown bin:daemon f; chmod 664 f",
    ["of a group that they are not in"] = "chown daemon .; chown daemon:bin f; chmod 440 f",
    ["in a directory that they cannot write"] = "chown daemon f",
    ["in a sticky directory"] = "chmod 1777 .; chmod 666 f",
    ["that an access list opens to them"] = "chmod 600 f; setfacl -m u:daemon:rw f",
  }) do
    it("lets a user change a file " .. title, function()
      sh("echo old >f; " .. prepare)
      local before = attributes("f")
      apply(user, add("f"))
      assert.equal("old\nnew\n", files.read(dir .. "/f"))
      apply(user, std.file(dir .. "/f", { content = "1", validate = "grep -q 1 %s" }))
      assert.same({ f = "1" }, files.read_tree(dir))
      assert.equal(before, attributes("f"))
    end)
  end

  it("refuses what the user could not do by hand, or not without a side effect", function()
    sh("chown daemon .; echo old | tee f g h; chmod 4666 g; chmod 666 h")
    assert.matches("no permission to write f", failure(user, add("f")))
    assert.matches("setuid", failure(user, add("g")))
    failure(user, std.file(dir .. "/h", { content = "secret", mode = "0600" }))
    assert.same({ f = "old\n", g = "old\n", h = "old\n" }, files.read_tree(dir))
  end)

  it("keeps a private backup elsewhere if the directory is not writable", function()
    sh("echo old >f; chown daemon f")
    local result = apply(user, std.line(dir .. "/f", { line = "new", backup = true }))
    local backup = result.resources[1].output:match("old file as (.*)\n")
    assert.same({ "old\n", "600" }, { files.read(backup), files.mode(backup) })
  end)

  it("keeps access lists and setuid, and a directory's defaults", function()
    sh([[echo old | tee f plain; setfacl -m u:bin:r f; chmod 4750 f
      chgrp bin .; chmod g+s .; setfacl -d -m u:daemon:rw .]])
    local before = attributes("f") .. attributes("plain")
    apply(root, { add("f"), add("plain"), std.file(dir .. "/made") })
    assert.equal(before, attributes("f") .. attributes("plain"))
    assert.matches("^root:bin 644.*user:daemon:rw", attributes("made"))
  end)

  it("keeps an access list that cp leaves behind", function()
    sh("echo old >f; chmod 600 f; setfacl -m u:bin:rw f")
    local before = attributes("f")
    assert.is_true(root:apply(add("f"), with_program("cp", 'exec busybox cp "$@"')).changed)
    assert.equal(before, attributes("f"))
  end)

  it("reaches a mount point, among other files too", function()
    sh("echo old | tee source a point; mount --bind source point")
    apply(root, add("point"))
    assert.equal("old\nnew\n", files.read(dir .. "/source"))
    local short = { content = "1" }
    apply(root, { std.file(dir .. "/point", short), std.file(dir .. "/a", short) })
    assert.same({ source = "1", point = "1", a = "1" }, files.read_tree(dir))
    sh("umount point")
  end)

  it("keeps hard links, unless a user has linked root's file into their directory", function()
    sh("echo old >f; ln f g; install -d -o daemon theirs; ln f theirs/f")
    apply(root, add("f"))
    apply(root, std.file(dir .. "/theirs/f", { content = "1" }))
    assert.same({ f = "old\nnew\n", g = "old\nnew\n", ["theirs/f"] = "1" }, files.read_tree(dir))
  end)

  it("puts the old content back if overwriting fails", function()
    sh([[mkdir small; mount -t tmpfs -o size=16k tmpfs small
      echo old | tee small/f point; mount --bind small/f point]])
    local large = std.file(dir .. "/point", { content = ("x"):rep(1 << 16) })
    assert.matches("which is as it was", failure(root, large))
    assert.equal("old\n", files.read(dir .. "/point"))
    sh("umount point small")
  end)

  it("leaves the saved copy if it is killed while overwriting, and says so next time", function()
    sh("echo old >f; ln f g")
    local killing = with_program("cat", '[ "$1" != ./f ] || kill -9 $PPID; exec $real "$@"')
    assert.is_false(root:apply(add("f"), killing).ok)
    local saved = apply(root, add("f", "next")).resources[1].output:match("before is (.*)\n")
    assert.equal("old\n", files.read(saved))
    sh("rm -r .moonherd.*")
  end)
end)

describe("the lock #plain", function()
  it("loses no edit of two controllers, which are different users", function()
    sh("touch f; chown daemon f")
    local slow = with_program("sha256sum", '$real "$@"; [ $# != 0 ] || sleep 0.2')
    files.write(
      dir .. "/plan.lua",
      [[local path, name = ...
      local std = require("moonherd.stdlib")
      for n = 1, 3 do
        local edit = std.line(path, { line = name .. n })
        local opts = { run_as = name, env_vars = { PATH = os.getenv("SLOW") } }
        require("moonherd").get_target("localhost"):apply(edit, opts)
      end]]
    )
    local script = '"$1" plan.lua "$PWD/f" root & "$1" plan.lua "$PWD/f" daemon && wait $!'
    local env = { SLOW = slow.env_vars.PATH }
    process.check({ "sh", "-c", script, "sh", needs.program("lua5.4") }, { cwd = dir, env = env })
    assert.equal("daemon1 daemon2 daemon3 root1 root2 root3\n", sh("sort f | xargs"))
  end)

  it("lets each of many that want it at once have its turn", function()
    local library = require("moonherd.stdlib.support.library")("paths")
    sh(library .. [[

      echo 0 >count
      for _ in 1 2 3 4 5 6 7 8 9 10; do (lock .; n=$(cat count); echo $((n + 1)) >count) & done
      wait]])
    assert.equal("10\n", files.read(dir .. "/count"))
  end)

  it("outlives a holder that is killed, and clears up after it", function()
    sh("touch f; chown daemon . f")
    assert.is_false(
      root:apply(add("f"), with_program("mv", "kill -9 $PPID $(ps -o ppid= $PPID)")).ok
    )
    assert.matches("moonherd%-lock", leftovers())
    apply(user, add("f", "a"))
    apply(root, add("f", "b"))
    assert.same({ f = "a\nb\n" }, files.read_tree(dir))
  end)

  it("is not held up by a user who could not edit there", function()
    sh("touch f; install -o daemon /dev/null /tmp/.moonherd-lock.$(stat -c %i .).1.x")
    apply(root, add("f"))
    sh("rm /tmp/.moonherd-lock.*")
  end)
end)

describe("a link in the middle of a path #plain", function()
  local REFUSED = "site/data is another user's link"

  before_each(function()
    sh([[mkdir roots; echo hunter2 >roots/conf; mkdir roots/sub; ln -s x roots/link
      install -d -o daemon site site/real; echo theirs >site/real/conf
      ln -s ../roots site/data; chown -h daemon site/data; ln -s site/data own]])
  end)

  it("is not followed by root if it is another user's, not even after one of root's", function()
    local before = resources.snapshot(dir)
    for _, through in ipairs({ dir .. "/site/data/", dir .. "/own/" }) do
      for _, resource in ipairs({
        std.file(through .. "conf", { content = "new" }),
        std.file(through .. "conf", { owner = "daemon" }),
        std.file(through .. "conf", { absent = true }),
        std.line(through .. "conf", { line = "new" }),
        std.link(through .. "link", { to = "y" }),
        std.directory(through .. "sub/a/b"),
      }) do
        assert.matches(REFUSED, failure(root, resource))
        local preview = root:apply(resource, { noop = true, catch_errors = true })
        assert.is_false(preview.ok)
        assert.is_nil(herd.json.encode(preview):find("hunter2"))
      end
    end
    assert.equal(before, resources.snapshot(dir))
  end)

  it("is followed if it is root's, and by other users", function()
    assert(uv.fs_symlink(dir .. "/site/../roots/", dir .. "/site/" .. resources.HOSTILE))
    apply(root, add("site/" .. resources.HOSTILE .. "/conf"))
    sh("chown -R daemon roots; chown -h bin site/data")
    apply(user, add("own/conf", "more"))
    assert.equal("hunter2\nnew\nmore\n", files.read(dir .. "/roots/conf"))
  end)

  ---Each swap happens as the program starts, which is after the probe has found no link.
  for title, case in pairs({
    ["the directory before a write"] = { "mktemp", "real", "../roots", { content = "new" } },
    ["the directory before a chown"] = { "chown", "real", "../roots", { owner = "daemon" } },
    ["the file before a chmod"] = { "chmod", "real/conf", "../../roots/conf", { mode = "0666" } },
    ["the directory before a diff"] = { "sha256sum", "real", "../roots", { content = "new" } },
  }) do
    it("gains nothing by replacing " .. title, function()
      local swap = [[(cd %s/site; [ -h %s ] || { mv %s moved; ln -s %s %s; chown -h daemon %s; })
        exec $real "$@"]]
      local name = case[2]
      local racing = with_program(case[1], swap:format(dir, name, name, case[3], name, name))
      local before = resources.snapshot(dir .. "/roots")
      local result = root:apply(std.file(dir .. "/site/real/conf", case[4]), racing)
      assert.is_false(result.ok)
      assert.is_nil(herd.json.encode(result):find("hunter2"))
      assert.equal(before, resources.snapshot(dir .. "/roots"))
      assert.is_true(files.exists(dir .. "/site/moved"))
    end)
  end
end)

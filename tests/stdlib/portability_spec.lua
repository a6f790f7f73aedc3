local files = require("tests.support.files")
local needs = require("tests.support.needs")
local process = require("tests.support.process")
local resources = require("tests.support.resources")
local std = require("moonherd.stdlib")

local apply, statuses = resources.apply, resources.statuses

describe("on a host with nothing but BusyBox #plain", function()
  local root, target

  setup(function()
    needs.root()
    root = files.directory({
      bin = {},
      dev = { null = "" },
      proc = {},
      tmp = {},
      ["etc/passwd"] = "root:x:0:0::/:/bin/sh\n",
    })
    local install = [[cp "$1" bin/; chroot . /bin/busybox --install -s /bin
      mount --rbind /dev dev; mount -t proc proc proc]]
    process.check({ "sh", "-ec", install, "sh", needs.program("busybox") }, { cwd = root })
    target = resources.behind("chroot " .. root)
  end)

  it("manages files", function()
    local dir = "/srv/" .. resources.HOSTILE
    local packed = files.directory({ ["top/a"] = "1" })
    process.check("tar czf a.tgz top", { cwd = packed })
    local function list(text, to)
      return {
        std.directory(dir, { mode = "0750" }),
        std.file(dir .. "/f", { content = text, mode = "0640", owner = 7, backup = true }),
        std.file(dir .. "/binary", { content = text .. "\0" }),
        std.line(dir .. "/lines", { line = "k=" .. text, match = "^k", create = true }),
        std.block(dir .. "/block", { name = "b", content = text, create = true }),
        std.link(dir .. "/l", { to = to }),
        std.archive(dir .. "/app", { source = packed .. "/a.tgz", strip = 1, group = #text }),
      }
    end
    for text, to in pairs({ one = "/bin", three = "/tmp" }) do
      apply(target, list(text, to))
      assert.is_false(apply(target, list(text, to)).changed)
      local tree = files.read_tree(root .. dir)
      assert.same(
        { text, text .. "\0", "k=" .. text .. "\n", "-> " .. to, "1" },
        { tree.f, tree.binary, tree.lines, tree.l, tree["app/a"] }
      )
    end
  end)

  it("copies and purges a tree, and puts it back", function()
    local source = files.directory({ [resources.HOSTILE] = "h", ["sub/a"] = "1" })
    process.check("ln -s sub link", { cwd = source })
    files.write_tree(root .. "/tree", { ["stray/x"] = "", ["x.log"] = "", sub = "file" })
    local tree =
      std.directory("/tree", { source = source, purge = true, exclude = "*.log", owner = 7 })
    local before = files.read_tree(root .. "/tree")
    assert.matches(
      "Everything was put back",
      resources.failure(target, std.validated("false", tree))
    )
    assert.same(before, files.read_tree(root .. "/tree"))
    apply(target, std.validated("true", tree))
    assert.is_false(apply(target, tree).changed)
    files.write(source .. "/x.log", "")
    assert.same(files.read_tree(source), files.read_tree(root .. "/tree"))
  end)

  it("gives its facts", function()
    local facts = target.runtime:enter(require("moonherd").facts, target).localhost
    assert.same({ "Linux" }, { facts.os.name, facts.init_system })
    assert.is_true(facts.cpus > 0 and facts.memory > 0)
  end)
end)

describe("with a fake of FreeBSD's pkg #plain", function()
  ---A host whose only package manager and init system are these scripts. Each logs how it is called.
  local function faking(scripts)
    local bin = files.directory({ log = "" })
    process.check(
      "cd "
        .. bin
        .. "; for name in sh cat head sed rm env awk sort mktemp; do ln -s $(command -v $name) .; done"
    )
    for name, script in pairs(scripts) do
      local logged = '#!/bin/sh\ncd %s\nchange() { echo "%s $*" >>log; }\n%s'
      files.write(bin .. "/" .. name, logged:format(bin, name, script), "755")
    end
    return resources.behind("env PATH=" .. bin), bin .. "/log"
  end

  it("std.package drives pkg", function()
    local target, log = faking({
      pkg = [[case $1 in
        install) change "$@"; printf '%s 1.0 0 0\n' a b >installed ;;
        delete) change "$@"; rm installed ;;
        query) [ "$2" != -a ] || [ ! -e installed ] || cat installed ;;
      esac]],
    })
    local list = { std.package("a"), std.package("b", { version = "1.0" }) }
    assert.equal("changed changed", statuses(apply(target, list)))
    assert.is_false(apply(target, list).changed)
    apply(target, std.package({ "a", "b" }, { absent = true }))
    assert.equal("pkg install -y a b-1.0\npkg delete -y a b\n", files.read(log))
  end)
end)

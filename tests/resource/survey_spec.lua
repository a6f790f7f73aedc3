local files = require("tests.support.files")
local needs = require("tests.support.needs")
local process = require("tests.support.process")
local resources = require("tests.support.resources")
local std = require("moonherd.stdlib")

local apply, statuses = resources.apply, resources.statuses

local UUTILS = "/usr/lib/cargo/bin/coreutils"

-- No BSD runs here. These take only the options in FreeBSD's stat(1) and sha256(1).
local BSD_STAT = [[#!/bin/sh
[ "$1" = -f ] || { echo "stat: illegal option -- ${1#-}" >&2; exit 1; }
[ "$2" = '%Xp %u %g %l %d:%i %Su/%Sg' ] || exit 1
shift 2
exec /usr/bin/stat -c '%f %u %g %h %d:%i %U/%G' "$@"
]]
local BSD_SHA256 = [[#!/bin/sh
[ "$1" = -r ] || exit 1
shift
sums=$(/usr/bin/sha256sum "$@") || exit
printf '%s\n' "$sums" | /bin/sed 's/  / /; s/ -$//'
]]

---Each gives a directory that is the whole PATH, and the name of its digest program.
local TOOLS = {
  GNU = function()
    return "/usr/bin", "sha256sum"
  end,
  uutils = function()
    needs.program(UUTILS .. "/stat")
    return UUTILS .. ":/usr/bin", "sha256sum"
  end,
  BusyBox = function()
    local bin = files.directory()
    process.check({ needs.program("busybox"), "--install", "-s", bin })
    process.check("ln -sf /bin/dash sh", { cwd = bin }) -- Its own shell would not look in PATH.
    return bin, "sha256sum"
  end,
  BSD = function()
    local bin = files.directory()
    process.check("cp -s /usr/bin/* .; rm stat sha256sum", { cwd = bin })
    files.write(bin .. "/stat", BSD_STAT, "755")
    files.write(bin .. "/sha256", BSD_SHA256, "755")
    return bin, "sha256"
  end,
}

---A target on which a program removes a file just before it runs, or just after.
local function removing(path, search_path, program, moment)
  local bin = files.directory()
  local remove = process.quote({ "/bin/rm", "-f", path })
  local run = ('PATH=%s %s "$@"'):format(search_path, program)
  local script = moment == "before" and remove .. "; " .. run or run .. " && " .. remove
  files.write(bin .. "/" .. program, "#!/bin/sh\n" .. script, "755")
  return resources.behind(("env PATH=%s:%s"):format(bin, search_path))
end

for name, provide in pairs(TOOLS) do
  describe("with the tools of " .. name .. " #plain", function()
    local search_path, digest

    setup(function()
      search_path, digest = provide()
    end)

    it("files are written, and then found as they should be", function()
      local target = resources.behind("env PATH=" .. search_path)
      local dir = files.directory({ old = "1\n" })
      local list = {
        std.directory(dir .. "/d", { mode = "0750" }),
        std.file(
          dir .. "/d/" .. resources.HOSTILE:gsub("\xE9", ""),
          { content = "x", mode = "0640" }
        ),
        std.line(dir .. "/old", { line = "2" }),
        std.link(dir .. "/l", { to = "d" }),
      }
      assert.equal(#list, apply(target, list).counts.changed)
      assert.is_false(apply(target, list).changed)
      assert.equal("1\n2\n", files.read(dir .. "/old"))
    end)

    it("a dry run finds that an owner or a group does not exist", function()
      local target = resources.behind("env PATH=" .. search_path)
      local path = files.directory() .. "/f"
      local function dry_run(properties)
        return target:apply(std.file(path, properties), { noop = true, catch_errors = true })
      end
      assert.matches("there is no user nosuch$", dry_run({ owner = "nosuch" }).error.msg)
      assert.matches("there is no group nosuch$", dry_run({ group = "nosuch" }).error.msg)
      assert.is_true(dry_run({ owner = "root", group = "4711" }).changed)
    end)

    it("a dry run shows the changes of files whose owner an earlier change may make", function()
      local target = resources.behind("env PATH=" .. search_path)
      local dir = files.directory() .. "/new"
      local result = apply(target, {
        std.command("useradd nosuch"),
        std.directory(dir, { owner = "nosuch" }),
        std.file(dir .. "/f", { content = "a\n", owner = "nosuch" }),
        std.line(dir .. "/f", { line = "b" }),
      }, { noop = true })
      assert.equal("there is no user nosuch", result.resources[2].output)
      assert.is_true(result.resources[3].uncertain)
      assert.matches("\n%+a\n", result.resources[3].changes.content.diff)
      assert.matches("\n a\n%+b\n", result.resources[4].changes.content.diff)
    end)

    it("a path that vanishes during the probe is absent", function()
      for _, when in ipairs({ { "stat", "before" }, { "stat" }, { digest, "before" }, { digest } }) do
        local dir = files.directory({ a = "1", b = "2", c = "3" })
        local target = removing(dir .. "/b", search_path, when[1], when[2])
        local result = apply(target, {
          std.file(dir .. "/a", { content = "1" }),
          std.file(dir .. "/b", { content = "new" }),
          std.file(dir .. "/c", { content = "3" }),
        }, { noop = true })
        assert.equal("unchanged changed unchanged", statuses(result))
        assert.is_false(result.resources[2].existed)
      end
    end)
  end)
end

it("a stat that fails for another reason fails the probe #plain", function()
  local bin = files.directory()
  files.write(bin .. "/stat", "#!/bin/sh\necho 'stat: Input/output error' >&2; exit 1", "755")
  local target = resources.behind(("env PATH=%s:/usr/bin"):format(bin))
  local message = resources.failure(target, std.file(bin .. "/stat", { absent = true }))
  assert.matches("Input/output error", message)
end)

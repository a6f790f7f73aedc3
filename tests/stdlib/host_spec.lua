local files = require("tests.support.files")
local needs = require("tests.support.needs")
local process = require("tests.support.process")
local resources = require("tests.support.resources")
local stacks = require("tests.support.stacks")
local std = require("moonherd.stdlib")
local system = require("tests.support.system")
local systemd = require("tests.support.systemd")

local failure = resources.failure
local converge = system.converge
local refusal = system.refusal
local sh = system.sh

local target

setup(function()
  needs.root()
  target = resources.localhost()
end)

-- The sandbox has a host name and an /etc of its own.
describe("std.hostname #plain", function()
  it("sets the name now and for the next boot, and keeps comments", function()
    files.write("/etc/hostname", "# by the installer\nold\n")
    for _, drift in ipairs({ "true", "hostname other", "sed -i s/web/db/ /etc/hostname" }) do
      process.check(drift)
      assert.is_true(converge(target, std.hostname("web-1.example.org")).changed)
      assert.equal("web-1.example.org", sh("uname -n"))
      assert.equal("# by the installer\nweb-1.example.org\n", files.read("/etc/hostname"))
    end
    os.remove("/etc/hostname")
    converge(target, std.hostname("web"))
    assert.equal("web\n", files.read("/etc/hostname"))
  end)

  it("refuses what is no name, and two names", function()
    for _, name in ipairs({ "-a", "a-", "a b", "a..b", "a.", "a_b", ("a"):rep(65) }) do
      assert.matches("cannot be the name", refusal(std.hostname, name))
    end
    assert.matches("would undo", failure(target, { std.hostname("a"), std.hostname("b") }))
  end)
end)

describe("std.timezone #plain", function()
  local ZONE = "unset TZ; date -d @0 +%z; cat /etc/timezone"

  it("sets the zone, and /etc/timezone only where there is one", function()
    for _, drift in ipairs({
      "echo UTC >/etc/timezone",
      "rm /etc/localtime",
      "rm /etc/localtime; cp /usr/share/zoneinfo/UTC /etc/localtime",
      "echo UTC >/etc/timezone",
    }) do
      process.check(drift)
      assert.is_true(converge(target, std.timezone("Asia/Tokyo")).changed)
      assert.equal("+0900\nAsia/Tokyo", sh(ZONE))
    end
    os.remove("/etc/timezone")
    converge(target, std.timezone("Etc/GMT+5"))
    assert.equal("-0500", sh(ZONE))
  end)

  it("refuses a zone that the host lacks, and two zones", function()
    for _, name in ipairs({ "Europe/Atlantis", "Europe", "leapseconds" }) do
      assert.matches("no such zone", failure(target, std.timezone(name)))
    end
    assert.matches("cannot be the name", refusal(std.timezone, "../../../etc/passwd"))
    assert.matches(
      "would undo",
      failure(target, { std.timezone("UTC"), std.timezone("Asia/Tokyo") })
    )
  end)
end)

it("a stack updates the name and the zone, and leaves them when it is destroyed #plain", function()
  local world = stacks.open()
  finally(stacks.close_all)
  local function site(name, zone)
    return function(stack)
      stack:add("name", std.hostname(name), { on = "a" })
      stack:add("zone", std.timezone(zone), { on = "a" })
    end
  end
  world.up(site("one", "Europe/Oslo"))
  assert.equal("update name, update zone", stacks.steps(world.up(site("two", "Europe/Rome"))))
  world.stack:destroy()
  assert.equal("two\n/usr/share/zoneinfo/Europe/Rome", sh("uname -n; readlink /etc/localtime"))
end)

it("the system is managed with nothing but BusyBox #long", function()
  local root = files.directory({
    bin = {},
    dev = {},
    proc = {},
    tmp = {},
    ["etc/passwd"] = "root:x:0:0::/:/bin/sh\n",
    ["etc/sysctl.d"] = {},
    ["var/spool/cron/crontabs"] = {},
    ["srv/data/name"] = "data",
    ["usr/share/zoneinfo/Asia/Tokyo"] = files.read("/usr/share/zoneinfo/Asia/Tokyo"),
  })
  local install =
    [[mount --bind . .; cd "$PWD"; cp "$1" bin/; chroot . /bin/busybox --install -s /bin
    mount --rbind /dev dev; mount -t proc proc proc]]
  process.check({ "sh", "-ec", install, "sh", needs.program("busybox") }, { cwd = root })
  local busybox = resources.behind("chroot " .. root)
  for number, flag in ipairs({ "ro", "noexec" }) do
    converge(busybox, {
      std.hostname("box" .. number),
      std.timezone("Asia/Tokyo"),
      std.sysctl("net.ipv4.ip_default_ttl", { value = 70 + number }),
      std.mount("/srv/a b", { source = "tmpfs", type = "tmpfs", options = flag }),
      std.mount("/srv/bound", { source = "/srv/data", options = "bind," .. flag }),
      std.cron("job", { schedule = "@daily", command = flag }),
    })
  end
  assert.equal("box2 72", sh("echo $(uname -n) $(sysctl -n net.ipv4.ip_default_ttl)"))
  assert.equal("rw,noexec,relatime", sh(("findmnt -n -o VFS-OPTIONS '%s/srv/a b'"):format(root)))
  assert.equal("data", files.read(root .. "/srv/bound/name"))
  assert.equal(
    "@daily noexec # moonherd: job\n",
    files.read(root .. "/var/spool/cron/crontabs/root")
  )
end)

it("systemd knows of a new name, zone and mount #long", function()
  local container = systemd.start()
  finally(function()
    container:stop()
  end)
  -- The container's own root may neither mount nor set its name.
  local inside = resources.behind("nsenter --all --root --wd --target " .. container.pid)
  converge(inside, {
    std.hostname("web"),
    std.timezone("Asia/Tokyo"),
    std.mount("/srv/cache", { source = "tmpfs", type = "tmpfs", options = "size=1m" }),
  })
  assert.equal("/etc/fstab", container:sh("systemctl show -P SourcePath srv-cache.mount"))
  assert.equal("web web", container:sh("echo $(uname -n) $(cat /etc/hostname)"))
  assert.matches("JST", container:sh("systemctl show -P UserspaceTimestamp"))
end)

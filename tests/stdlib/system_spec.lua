local files = require("tests.support.files")
local herd = require("moonherd")
local needs = require("tests.support.needs")
local process = require("tests.support.process")
local resources = require("tests.support.resources")
local std = require("moonherd.stdlib")

local apply, failure = resources.apply, resources.failure
local HOSTILE = resources.HOSTILE:gsub("[\n\xE9]", "")

local target

local function sh(script)
  return process.run(script).stdout:match("^%s*(.-)%s*$")
end

local function doing(script)
  return function()
    process.check(script)
  end
end

local function prints(script, expected)
  return function()
    assert.equal(expected, sh(script))
  end
end

local function snapshot_of(...)
  local paths = { ... }
  return function()
    return resources.snapshot(table.unpack(paths))
  end
end

local accounts = snapshot_of("/etc/passwd", "/etc/group", "/etc/shadow", "/home")

setup(function()
  needs.root()
  process.check("mount -t tmpfs -o mode=755 tmpfs /home")
  target = resources.localhost()
end)

it("names that are options, patterns or shell text are refused #plain", function()
  for _, kind in ipairs({ "user", "group", "package", "service", "sysctl" }) do
    for _, name in ipairs({ "-rf", "a b", "a*", "$(id)", "a\nb", "../a" }) do
      local ok, err = pcall(std[kind], name, { absent = true })
      assert.is_false(ok)
      assert.matches("cannot be the name", err.msg)
    end
  end
end)

it("std.group goes through its life #plain", function()
  resources.lifecycle(target, {
    resource = std.group("crew", { gid = 4321 }),
    snapshot = accounts,
    absent = prints("getent group crew", ""),
    present = prints("getent group crew", "crew:x:4321:"),
    drifts = { doing("groupmod -g 4322 crew") },
  })
end)

describe("std.user #plain", function()
  it("goes through its life", function()
    local hash = "$6$salt$abc./DEF"
    resources.lifecycle(target, {
      resource = std.user(
        "ann",
        { uid = 4000, groups = { "adm" }, shell = "/bin/dash", comment = HOSTILE, password = hash }
      ),
      snapshot = accounts,
      absent = prints("getent passwd ann; ls /home", ""),
      present = prints(
        "getent passwd ann | cut -d: -f3,5-; id -Gn ann; getent shadow ann | cut -d: -f2; ls /home",
        ("4000:%s:/home/ann:/bin/dash\nann adm\n%s\nann"):format(HOSTILE, hash)
      ),
      drifts = { doing("usermod -s /bin/sh -G '' ann"), doing("usermod -L ann") },
    })
  end)

  it("takes a user out of other groups only when told to", function()
    apply(target, { std.group("bob"), std.user("bob", { groups = { "adm" }, system = true }) })
    apply(target, std.user("bob", { groups = { "mail" } }))
    assert.equal("bob adm mail", sh("id -Gn bob"))
    apply(target, std.user("bob", { groups = { "mail" }, only_groups = true }))
    assert.equal("bob mail", sh("id -Gn bob"))
    assert.is_false(files.exists("/home/bob"))
  end)

  it("keeps a home that holds other data", function()
    apply(target, std.user("cy"))
    files.write("/home/cy/notes", "mine")
    assert.equal(
      "its home /home/cy holds other data",
      resources.remove(target, std.user("cy")).kept
    )
    assert.same({ "", "mine" }, { sh("getent passwd cy"), files.read("/home/cy/notes") })
  end)

  it("shows no password, and refuses one in the clear", function()
    local result = apply(target, std.user("di", { password = "$6$s$secrethash", system = true }))
    assert.is_nil(herd.json.encode(result):find("secrethash"))
    assert.matches("must be a hash", select(2, pcall(std.user, "di", { password = "hunter2" })).msg)
  end)
end)

describe("std.authorized_key #plain", function()
  local KEY, KEYS =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOne+/ " .. HOSTILE, "/home/eve/.ssh/authorized_keys"

  setup(function()
    apply(target, std.user("eve"))
  end)

  before_each(doing("rm -rf /home/eve/.ssh"))

  it("goes through its life", function()
    resources.lifecycle(target, {
      resource = std.authorized_key("eve", { key = KEY .. "\r\n", options = 'command="a b"' }),
      snapshot = accounts,
      absent = prints("ls -d /home/eve/.ssh", ""),
      present = prints(
        ("cat %s; stat -c '%%a %%U' /home/eve/.ssh %s"):format(KEYS, KEYS),
        ('command="a b" %s\n700 eve\n600 eve'):format(KEY)
      ),
      drifts = { doing("sed -i 's/^command=\"a b\" //' " .. KEYS), doing("sed -i p " .. KEYS) },
    })
  end)

  it("leaves other keys as they are", function()
    local others = "# " .. KEY .. "\nssh-rsa AAAAB3other"
    files.write(KEYS, others, "640")
    apply(target, std.authorized_key("eve", { key = KEY }))
    assert.equal(others .. "\n" .. KEY .. "\n", files.read(KEYS))
    apply(target, std.authorized_key("eve", { key = KEY, absent = true }))
    assert.same({ others .. "\n", "640" }, { files.read(KEYS), files.mode(KEYS) })
  end)

  it("follows no link out of the home", function()
    local elsewhere = files.directory()
    process.check({ "ln", "-s", elsewhere, "/home/eve/.ssh" })
    assert.matches("a link", failure(target, std.authorized_key("eve", { key = KEY })))
    assert.same({}, files.list(elsewhere))
  end)

  it("needs its user, who may come just before it", function()
    local key = std.authorized_key("flo", { key = KEY })
    assert.matches("no such user", failure(target, key))
    assert.equal(
      "changed changed",
      resources.statuses(apply(target, { std.user("flo"), key }, { noop = true }))
    )
    apply(target, { std.user("flo"), key })
    assert.equal(KEY .. "\n", files.read("/home/flo/.ssh/authorized_keys"))
  end)
end)

describe("std.cron #plain", function()
  it("goes through its life beside other jobs", function()
    local theirs = "MAILTO=a\n1 1 * * * theirs"
    process.check({ needs.program("crontab"), "-u", "daemon", "-" }, { stdin = theirs .. "\n" })
    resources.lifecycle(target, {
      resource = std.cron(
        HOSTILE,
        { user = "daemon", schedule = "*/5 * * * mon-fri", command = "date +%F" }
      ),
      snapshot = snapshot_of("/var/spool/cron"),
      absent = prints("crontab -u daemon -l", theirs),
      present = prints(
        "crontab -u daemon -l",
        ("%s\n# moonherd: %s\n*/5 * * * mon-fri date +\\%%F"):format(theirs, HOSTILE)
      ),
      drifts = {
        doing("crontab -u daemon -l | sed s/date/time/ | crontab -u daemon -"),
        doing("crontab -u daemon -l | sed /date/d | crontab -u daemon -"),
      },
    })
  end)

  it("starts a crontab, and passes on cron's refusal", function()
    needs.program("crontab")
    assert.matches(
      "bad minute",
      failure(target, std.cron("j", { schedule = "99 * * * *", command = "a" }))
    )
    apply(target, std.cron("j", { schedule = "@daily", command = "a" }))
    assert.equal("# moonherd: j\n@daily a", sh("crontab -l"))
  end)
end)

-- The settings under net are the sandbox's own.
describe("std.sysctl #plain", function()
  local FILE = "/etc/sysctl.d/99-moonherd.conf"

  it("goes through its life", function()
    local name = "net.ipv4.ip_local_port_range"
    resources.lifecycle(target, {
      resource = std.sysctl(name, { value = "20000  50000" }),
      snapshot = function()
        return resources.snapshot("/etc/sysctl.d") .. sh("sysctl " .. name)
      end,
      absent = prints("ls " .. FILE, ""),
      present = prints(
        ("sysctl -n %s; cat %s"):format(name, FILE),
        "20000\t50000\n" .. name .. " = 20000 50000"
      ),
      drifts = { doing("sysctl -w " .. name .. "='30000 40000'"), doing("sed -i s/2/3/ " .. FILE) },
    })
  end)

  it("saves no value that the kernel refuses", function()
    failure(target, std.sysctl("net.ipv4.ip_default_ttl", { value = HOSTILE }))
    assert.is_false(files.exists(FILE))
  end)
end)

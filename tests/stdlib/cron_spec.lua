local files = require("tests.support.files")
local needs = require("tests.support.needs")
local process = require("tests.support.process")
local resources = require("tests.support.resources")
local std = require("moonherd.stdlib")
local system = require("tests.support.system")

local apply = resources.apply
local failure = resources.failure
local HOSTILE = system.HOSTILE
local converge = system.converge
local doing = system.doing
local prints = system.prints
local sh = system.sh
local snapshot_of = system.snapshot_of

local target

setup(function()
  needs.root()
  needs.program("crontab")
  target = resources.localhost()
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
        ("%s\n*/5 * * * mon-fri date +\\%%F # moonherd: %s"):format(
          theirs,
          (HOSTILE:gsub("%%", "\\%%"))
        )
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
    assert.equal("@daily a # moonherd: j", sh("crontab -l"))
  end)

  local backup = std.cron("backup", { schedule = "0 0 * * *", command = "/bin/backup" })
  local BACKUP = "0 0 * * * /bin/backup # moonherd: backup"

  local function install(text)
    process.check({ "crontab", "-" }, { stdin = text .. "\n" })
  end

  it("takes no neighbour for a job that was deleted by hand", function()
    install(BACKUP .. "\n0 0 * * * /bin/backup --other")
    process.check("crontab -l | sed 1d | crontab -")
    assert.is_false(apply(target, std.cron("backup", { absent = true })).changed)
    converge(target, backup)
    assert.equal("0 0 * * * /bin/backup --other\n" .. BACKUP, sh("crontab -l"))
  end)

  it("adopts a job that is there by hand or from Ansible", function()
    for above, job in pairs({
      ["# by hand"] = "00 0\t* * *   /bin/backup ",
      ["MAILTO=a"] = "@daily /bin/backup",
      ["#Ansible: nightly"] = "0 0 * * * /bin/backup",
      ["#Ansible: backup"] = "5 1 * * * /bin/backup",
    }) do
      install(above .. "\n" .. job)
      assert.is_true(converge(target, backup).resources[1].existed)
      assert.equal(above .. "\n" .. BACKUP, sh("crontab -l"))
    end
  end)

  it("understands a name on the line above, as 0.1.0 wrote it", function()
    install("# moonherd: backup\n0 0 * * * /bin/backup")
    assert.is_false(apply(target, backup).changed)
    converge(target, std.cron("backup", { absent = true }))
    assert.equal("", sh("crontab -l"))

    install("# moonherd: backup\n0 0 * * * /bin/backup --old")
    converge(target, backup)
    assert.equal(BACKUP, sh("crontab -l"))

    install("# moonherd: backup\n0 0 * * * /bin/other")
    assert.matches("line 2 of the crontab", failure(target, backup))
    resources.remove(target, backup)
    assert.equal("0 0 * * * /bin/other", sh("crontab -l"))
  end)

  it("writes a job that cron runs as it was declared", function()
    install("")
    local path = files.directory() .. "/ran"
    apply(target, std.cron(HOSTILE, { schedule = "@reboot", command = "echo 100% '#' >" .. path }))
    process.check({ needs.program("cron") })
    process.wait_until(function()
      return sh("cat " .. path) == "100% #"
    end, "the job to run")
  end)

  it("loses no job that several controllers add at once", function()
    install("")
    local declarations = {}
    for i = 1, 5 do
      declarations[i] = ('std.cron("%d", { schedule = "@daily", command = "job" })'):format(i)
    end
    system.race(declarations)
    assert.equal("5", sh("crontab -l | grep -c job"))
  end)
end)

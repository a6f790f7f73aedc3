local files = require("tests.support.files")
local fleets = require("tests.support.fleet")
local process = require("tests.support.process")
local timers = require("moonherd.fiber.timers")

local QUICK_PAM = "auth required pam_unix.so nodelay\naccount required pam_permit.so\n"
  .. "session required pam_permit.so\n"

describe("run_as", function()
  local fleet, herd

  local function host(sudoers, settings)
    require("tests.support.accounts").sudoers(sudoers)
    herd = fleet:herd(settings or { ["sudo-password"] = fleet.password })
    return herd.get_target("h1")
  end

  local function failure(target, opts)
    opts = opts or {}
    opts.run_as, opts.catch_errors = "root", true
    return target:run_command("id", opts).error
  end

  setup(function()
    fleet = fleets.start({ hosts = 1, accounts = { outsider = "bash" } })
  end)

  after_each(function()
    herd.close()
  end)

  it("shows no prompt or lecture, whatever their words", function()
    local result = host({
      "Defaults lecture=always",
      'Defaults passprompt="Passwort für %p: "',
      "Defaults fqdn",
    }):run_command("id -un", { run_as = "root" })
    assert.equal("root\n", result.merged_output)
  end)

  it("comes from the call, then the plan, then the target", function()
    local target = host({}, { ["sudo-password"] = fleet.password, ["run-as"] = "app" })
    local function whoami(opts)
      return target:run_command("id -un", opts).text
    end
    local plan = herd.plan({
      run = function()
        return { whoami(), whoami({ run_as = "ops" }) }
      end,
    })
    local inside = herd.background(function()
      return herd.run_plan(plan, {}, { run_as = "root" })
    end)
    assert.equal("app", whoami())
    assert.same({ "root", "ops" }, inside:wait())
  end)

  it("tries a wrong password once", function()
    local log = files.shared_directory() .. "/sudo.log"
    local target = host(
      { "Defaults logfile=" .. log, "Defaults loglinelen=0", "Defaults pam_service=quick" },
      { ["sudo-password"] = "wrong" }
    )
    files.write("/etc/pam.d/quick", QUICK_PAM)
    for _ = 1, 2 do
      herd.parallelize({ 1, 2, 3 }, function()
        assert.equal("BAD_PASSWORD", failure(target).issue_code)
      end)
      target:reconnect()
    end
    process.wait_until(function()
      return files.exists(log) and files.read(log):find("incorrect password")
    end)
    assert.matches(" 1 incorrect password attempt", files.read(log))
    assert.equal(1, select(2, files.read(log):gsub("incorrect password", "")))
    target:set_config({ "ssh", "sudo-password" }, fleet.password)
    assert.is_nil(failure(target))
  end)

  it("knows a wrong password where sudo allows one try", function()
    local sudoers = { "Defaults passwd_tries=1", "Defaults pam_service=quick" }
    files.write("/etc/pam.d/quick", QUICK_PAM)
    assert.equal("BAD_PASSWORD", failure(host(sudoers, { ["sudo-password"] = "wrong" })).issue_code)
  end)

  it("says so when it has no password, or no permission", function()
    assert.equal("NO_PASSWORD", failure(host({}, {})).issue_code)
    herd.close()
    local err = failure(host({ "Defaults:outsider !authenticate" }, { user = "outsider" }))
    assert.equal("SUDO_DENIED", err.issue_code)
    assert.matches("^User outsider does not have sudo permission on h1", err.msg)
  end)

  it("tells its failures apart in German too", function()
    local german <close> =
      fleets.start({ hosts = 1, config = { "SetEnv LANG=C.UTF-8 LANGUAGE=de" } })
    require("tests.support.accounts").sudoers({ "Defaults pam_service=quick" })
    files.write("/etc/pam.d/quick", QUICK_PAM)
    local function attempt(user, password)
      herd = german:herd({ user = user, ["sudo-password"] = password })
      local result = herd.run_command("id -un", "h1", { run_as = "root", catch_errors = true })[1]
      herd.close()
      return result
    end
    assert.equal("root\n", attempt("ops", "ops-secret").merged_output)
    assert.equal("BAD_PASSWORD", attempt("ops", "wrong").error.issue_code)
    assert.equal("NO_PASSWORD", attempt("ops").error.issue_code)
    local denied = attempt("outsider", "outsider-secret").error
    assert.equal("SUDO_DENIED", denied.issue_code)
    if files.exists("/usr/share/locale/de/LC_MESSAGES/sudoers.mo") then
      assert.matches("ist nicht in der sudoers", denied.msg)
    end
  end)

  it("gives a job only its input, whether or not sudo asks", function()
    for _, sudoers in ipairs({ {}, { "Defaults:ops !authenticate" } }) do
      assert.equal(
        "input",
        host(sudoers):run_command("cat", { run_as = "root", stdin = "input" }).merged_output
      )
      herd.close()
    end
  end)

  it("points to tty under requiretty, and works with it", function()
    local target = host({ "Defaults requiretty" })
    assert.matches("set tty to true", failure(target).msg)
    local result =
      target:run_command("id -un; cat", { run_as = "root", tty = true, stdin = "a\nb" })
    assert.equal("root\na\nb", result.merged_output)
  end)

  it("runs a script as another ordinary user, privately, and leaves nothing", function()
    local tmpdir = files.shared_directory()
    process.check({ "chmod", "700", fleet:home() })
    local target = host({}, { ["sudo-password"] = fleet.password, tmpdir = tmpdir })
    local script = files.write(
      files.scratch() .. "/s",
      '#!/bin/sh\nstat -c "%U %a" "${0%/*}"; pwd; echo e >/dev/stderr'
    )
    local result = target:run_script(script, { run_as = "app" })
    assert.same({ "app 700", fleet:home("app") }, result.lines)
    assert.equal("e\n", result.stderr)
    assert.same({}, files.list(tmpdir))
  end)

  it("uses run-as-command in place of sudo", function()
    local target = host(
      { "Defaults:ops !authenticate" },
      { ["run-as-command"] = { "sudo", "-g", "app", "-u" } }
    )
    assert.equal(
      "root app",
      target:run_command("echo $(id -un) $(id -gn)", { run_as = "root" }).text
    )
  end)

  it("ends a privileged runner that has been idle for minutes", function()
    local pid = tonumber(host({}):run_command("echo $PPID", { run_as = "root" }).text)
    timers.use_virtual_clock(true)
    herd.sleep(200)
    timers.use_virtual_clock(false)
    while process.alive(pid) do
      herd.sleep(0.01)
    end
    assert.equal("root", herd.run_command("id -un", "h1", { run_as = "root" })[1].text)
  end)

  it("puts no secret in any process's arguments", function()
    local target = host({})
    local secret = herd.sensitive("hunter" .. "2")
    local look = "for f in /proc/[0-9]*/cmdline; do tr '\\0' ' ' <$f; done 2>/dev/null; : "
    for _, tty in ipairs({ false, true }) do
      local opts = { run_as = "root", env_vars = { KEY = secret }, stdin = secret, tty = tty }
      local seen = target:run_command(look .. secret, opts).stdout
      assert.matches("sudo %-H %-u root", seen)
      assert.not_matches("hunter2", seen)
      assert.not_matches(fleet.password, seen, nil, true)
    end
  end)
end)

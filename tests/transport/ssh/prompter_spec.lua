local files = require("tests.support.files")
local fleets = require("tests.support.fleet")
local ssh = require("tests.transport.ssh.helpers")

local NO_KEY = { ["private-key"] = fleets.UNSET }
local PASSWORD = "auth requisite pam_unix.so nodelay\n"
local CODE = "auth required pam_oath.so usersfile=/etc/users.oath window=5\n"
-- RFC 4226's own example.
local SEED, CODES = "3132333435363738393031323334353637383930", { "755224", "287082" }

describe("questions during a login #plain", function()
  local fleet

  local function with_pam(auth, methods)
    files.write("/etc/users.oath", "HOTP ops - " .. SEED .. "\n", "600")
    local rest = "account required pam_permit.so\nsession required pam_permit.so\n"
    files.write("/etc/pam.d/sshd", auth .. rest)
    fleet:restart({ config = { "UsePAM yes", "AuthenticationMethods " .. methods } })
  end

  local function start(settings, targets)
    return ssh.on_terminal(
      { "command", "run", "true", "-t", targets or "h1" },
      fleet:project({}, settings)
    )
  end

  setup(function()
    fleet = fleets.start()
  end)

  before_each(function()
    ssh.home({ known_hosts = files.read(fleet.known_hosts) })
    files.write(fleet.log_file, "")
    fleet:restart({ config = { "KbdInteractiveAuthentication no" } })
  end)

  it("ask for a target's password, again if it was wrong, and not for a new connection", function()
    local plan = [[local herd = require("moonherd")
      return herd.plan({ run = function()
        herd.run_command("true", "h1")
        herd.get_target("h1"):set_config({ "ssh", "connect-timeout" }, 60)
        herd.run_command("true", "h1")
      end })]]
    local project = fleet:project({ ["twice.lua"] = plan }, NO_KEY)
    local screen <close> = ssh.on_terminal({ "plan", "run", "twice.lua" }, project)
    screen:wait_for("Password for ops@127.1.0.1")
    screen:enter("barley")
    screen:wait_for("Password for.*Password for")
    screen:enter("ops-secret")
    assert.equal(0, screen:wait(), screen:screen())
    assert.not_matches("secret", screen:screen())
    assert.equal(2, ssh.logged(fleet, "Accepted password"))
  end)

  it("give no host another's password, and end with an empty answer", function()
    local screen <close> = start(NO_KEY, "fleet")
    screen:wait_for("Password for")
    screen:enter("ops-secret")
    screen:wait_for("Password for.*Password for")
    screen:press("Enter")
    assert.not_equal(0, screen:wait())
    assert.equal(2, select(2, screen:screen():gsub("Password for", "")))
    assert.same({ 1, 0 }, { ssh.logged(fleet, "Accepted"), ssh.logged(fleet, "Failed password") })
  end)

  it("are not asked under BatchMode, or after the inventory's password", function()
    local refused <close> = start({ ["private-key"] = fleets.UNSET, password = "wrong" })
    assert.not_equal(0, refused:wait())
    files.write(os.getenv("HOME") .. "/.ssh/config", "BatchMode yes")
    local screen <close> = start(NO_KEY)
    assert.not_equal(0, screen:wait())
    assert.not_matches("Password for", refused:screen() .. screen:screen())
  end)

  it("ask for a one-time code after the key, one host at a time", function()
    with_pam(CODE, "publickey,keyboard-interactive")
    local screen <close> = start(nil, "h1,h2")
    screen:wait_for("%(ops@127.1.0.%d%) One%-time password")
    screen:enter(CODES[1])
    screen:wait_for("One%-time.*One%-time")
    screen:enter(CODES[2])
    assert.equal(0, screen:wait(), screen:screen())
  end)

  it("ask for a password and a code, or for the code where the password is known", function()
    with_pam(PASSWORD .. CODE, "keyboard-interactive")
    local both <close> = start(NO_KEY)
    both:wait_for("%) Password:")
    both:enter("ops-secret")
    both:wait_for("One%-time")
    both:enter(CODES[1])
    assert.equal(0, both:wait(), both:screen())

    local screen <close> = start({ password = "ops-secret" })
    screen:wait_for("One%-time")
    screen:enter(CODES[2])
    assert.equal(0, screen:wait(), screen:screen())
    assert.not_matches("Password:", screen:screen())
    ssh.fails(ssh.run(fleet, { password = "ops-secret" }), "AUTH_ERROR", "more than a password")
  end)
end)

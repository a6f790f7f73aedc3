local accounts = require("tests.support.accounts")
local files = require("tests.support.files")
local fleets = require("tests.support.fleet")
local process = require("tests.support.process")
local ssh = require("tests.transport.ssh.helpers")
local terminal = require("tests.support.terminal")

local NO_KEY = { ["private-key"] = fleets.UNSET }

describe("logging in", function()
  local fleet, wrong, rsa

  ---A copy of a key, with no .pub beside it, rewritten by `ssh-keygen -p` with these options.
  local function converted(key, passphrase, ...)
    local path = files.write(files.scratch() .. "/key", files.read(key), "600")
    process.check({ "ssh-keygen", "-q", "-p", "-a", "2", "-N", passphrase, "-f", path, ... })
    return path
  end

  local function home(tree)
    tree.known_hosts = files.read(fleet.known_hosts)
    return ssh.home(tree)
  end

  local function with_password(password)
    return { ["private-key"] = fleets.UNSET, password = password }
  end

  setup(function()
    fleet = fleets.start()
    rsa, wrong = fleet:new_key("rsa"), {}
    for i = 1, 10 do
      wrong[i] = accounts.new_key("ed25519")
    end
  end)

  before_each(function()
    home({})
    files.write(fleet.log_file, "")
    if fleet.config[1] then
      fleet:restart({ config = {} })
    end
  end)

  describe("with a key file", function()
    it("takes every type, in OpenSSH's format and in PEM", function()
      local keys = { converted(fleet.key, "") }
      for _, key in ipairs({
        rsa,
        fleet:new_key("ecdsa"),
        fleet:new_key("ecdsa", "", { "-b", "384" }),
        fleet:new_key("ecdsa", "", { "-b", "521" }),
      }) do
        table.insert(keys, converted(key, ""))
        table.insert(keys, converted(key, "", "-m", #keys % 4 == 0 and "PKCS8" or "PEM"))
      end
      for _, key in ipairs(keys) do
        ssh.succeeds(ssh.run(fleet, { ["private-key"] = key }))
      end
    end)

    it("takes one that an editor has saved, and key-data", function()
      local text = files.read(fleet.key)
      local saved = files.write(files.scratch() .. "/key", "\u{FEFF}" .. text:gsub("\n", "\r\n"))
      ssh.succeeds(ssh.run(fleet, { ["private-key"] = saved }))
      ssh.succeeds(ssh.run(fleet, { ["private-key"] = { ["key-data"] = text:gsub("\n$", "") } }))
    end)

    it("finds the default ones", function()
      home({ id_ed25519 = files.read(wrong[1]), id_rsa = files.read(rsa) })
      ssh.succeeds(ssh.run(fleet, NO_KEY))
    end)

    it("works with Dropbear", function()
      local dropbear <close> = fleets.start({ server = "dropbear" })
      ssh.succeeds(ssh.run(dropbear, { ["private-key"] = rsa }))
      ssh.succeeds(ssh.run(dropbear, with_password("ops-secret")))
    end)

    it("says what was tried, what could not be, and what to do", function()
      local junk = files.write(files.scratch() .. "/junk", "not a key")
      home({ config = "IdentityFile " .. junk })
      local result = ssh.run(fleet, { ["private-key"] = wrong[1] })
      ssh.fails(result, "AUTH_ERROR", "user ops", "Tried " .. wrong[1], junk .. ": it is not")
      ssh.fails(result, "AUTH_ERROR", "takes publickey,password", "set private-key or password")
      ssh.fails(
        ssh.run(fleet, { ["private-key"] = "/no/key" }),
        "AUTH_ERROR",
        "/no/key: there is no"
      )
    end)

    it("asks once for the passphrase of an encrypted one, and again if that was wrong", function()
      for _, key in ipairs({
        converted(fleet.key, "sesame"),
        converted(rsa, "sesame", "-Z", "aes256-gcm@openssh.com"),
        converted(rsa, "sesame", "-m", "PEM"),
      }) do
        local argv = { files.build .. "/bin/moonherd", "command", "run", "true", "-t", "fleet" }
        local screen = terminal.start(argv, { cwd = fleet:project({}, { ["private-key"] = key }) })
        screen:wait_for("Passphrase for")
        screen:enter("barley")
        screen:wait_for("Wrong passphrase")
        screen:enter("sesame")
        assert.equal(0, screen:wait(), screen:screen())
        assert.equal(2, select(2, screen:screen():gsub("Passphrase for", "")))
        assert.not_matches("sesame", screen:screen())
        screen:close()
      end
    end)

    it("goes on past one that cannot be read", function()
      home({ config = "IdentityFile /etc\nIdentityFile " .. rsa })
      ssh.succeeds(ssh.run(fleet, NO_KEY))
    end)

    it("names an encrypted one when there is no terminal", function()
      local key = converted(fleet.key, "sesame")
      local project = fleet:project({}, { ["private-key"] = key })
      local run = process.moonherd({ "command", "run", "true", "-t", "h1" }, { cwd = project })
      assert.equal(1, run.status)
      assert.matches(key .. ": it is encrypted", run.stdout, 1, true)
    end)
  end)

  describe("with an agent", function()
    it("goes through its keys", function()
      ssh.agent({ wrong[1], wrong[2], rsa })
      ssh.succeeds(ssh.run(fleet, NO_KEY))
      ssh.fails(
        ssh.run(fleet, { ["private-key"] = wrong[3], ["load-config"] = false }),
        "AUTH_ERROR"
      )
    end)

    it("tries the named key before the agent's, and the password after them", function()
      fleet:restart({ config = { "MaxAuthTries 3" } })
      ssh.agent(wrong)
      ssh.succeeds(ssh.run(fleet))
      ssh.succeeds(ssh.run(fleet, with_password("ops-secret")))
      ssh.fails(ssh.run(fleet, NO_KEY), "AUTH_ERROR", "Too many authentication failures")
    end)

    it("lets it sign for an encrypted key, and for a public one", function()
      fleet:restart({ config = { "MaxAuthTries 2" } })
      local _, socket = ssh.agent({ wrong[1], wrong[2], wrong[3], fleet.key })
      home({ config = "IdentityAgent " .. socket })
      ssh.succeeds(ssh.run(fleet, { ["private-key"] = converted(fleet.key, "sesame") }))
      ssh.succeeds(ssh.run(fleet, { ["private-key"] = fleet.key .. ".pub" }))
    end)

    it("leaves its other keys out under IdentitiesOnly", function()
      home({ config = "IdentitiesOnly yes" })
      ssh.agent({ fleet.key })
      ssh.fails(ssh.run(fleet, { ["private-key"] = wrong[1] }), "AUTH_ERROR")
    end)

    it("serves other hosts while it hangs, and copes with its end", function()
      local agent = ssh.agent({ fleet.key })
      agent:signal("sigstop")
      local herd = fleet:herd(NO_KEY)
      herd.get_target("h2"):set_config({ "ssh", "private-key" }, fleet.key)
      local waiting = herd.background(function()
        return herd.run_command("true", "h1", { catch_errors = true })[1]
      end)
      ssh.succeeds(herd.run_command("echo in", "h2")[1])
      assert.equal("running", waiting.state)
      agent:signal("sigkill")
      ssh.fails(waiting:wait(), "AUTH_ERROR")
      herd.close()
    end)

    it("forwards it only when asked to", function()
      local command = "ssh-add -L && ssh-add -T "
        .. files.directory({ key = ssh.public(rsa) })
        .. "/key"
      ssh.agent({ rsa })
      assert.is_false(ssh.run(fleet, nil, command).ok)
      files.write(os.getenv("HOME") .. "/.ssh/config", "ForwardAgent yes")
      local result = ssh.run(fleet, nil, command)
      assert.is_true(result.ok, result.stderr)
      assert.matches(ssh.public(rsa), result.stdout, 1, true)
    end)
  end)

  describe("with a certificate", function()
    it("finds it beside the key, in CertificateFile and in the agent", function()
      local authority = accounts.new_key("ed25519")
      fleet:restart({ config = { "TrustedUserCAKeys " .. authority .. ".pub" } })
      for _, kind in ipairs({ "ed25519", "ecdsa", "rsa" }) do
        local key = accounts.new_key(kind)
        process.check({ "ssh-keygen", "-q", "-s", authority, "-I", "spec", "-n", "ops", key })
        home({})
        ssh.succeeds(ssh.run(fleet, { ["private-key"] = key }))
        ssh.agent({ key })
        ssh.succeeds(ssh.run(fleet, NO_KEY))
        home({ config = ("CertificateFile %s-cert.pub"):format(key) })
        ssh.succeeds(ssh.run(fleet, { ["private-key"] = converted(key, "") }))
      end
    end)
  end)

  describe("with a password", function()
    it("sends a wrong one once, and never shows it", function()
      ssh.succeeds(ssh.run(fleet, with_password("ops-secret")))
      local message =
        ssh.fails(ssh.run(fleet, with_password("hunter2")), "AUTH_ERROR", "the password")
      assert.not_matches("hunter2", message)
      process.wait_until(function()
        return ssh.logged(fleet, "Failed password") > 0
      end)
      assert.equal(1, ssh.logged(fleet, "Failed password"))
    end)

    it("answers keyboard-interactive", function()
      local pam = "auth required pam_unix.so nodelay\naccount required pam_permit.so\n"
      files.write("/etc/pam.d/sshd", pam .. "session required pam_permit.so\n")
      fleet:restart({ config = { "UsePAM yes", "AuthenticationMethods keyboard-interactive" } })
      ssh.succeeds(ssh.run(fleet, { password = "ops-secret" }))
      ssh.fails(ssh.run(fleet, { password = "wrong" }), "AUTH_ERROR", "keyboard-interactive")
    end)

    it("gives both where a key is needed too, in either order", function()
      for _, methods in ipairs({ "publickey,password", "password,publickey" }) do
        fleet:restart({ config = { "AuthenticationMethods " .. methods } })
        ssh.succeeds(ssh.run(fleet, { password = "ops-secret" }))
      end
    end)
  end)
end)

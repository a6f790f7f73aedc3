local accounts = require("tests.support.accounts")
local files = require("tests.support.files")
local fleets = require("tests.support.fleet")
local needs = require("tests.support.needs")
local process = require("tests.support.process")
local ssh = require("tests.transport.ssh.helpers")

local CATCH = { catch_errors = true }
local CLIENTS = { ["the built-in client"] = false, OpenSSH = true }

describe("keeping accounts and the controller from being barred #plain", function()
  local fleet, bastion, wrong

  local function home(tree)
    tree.known_hosts = files.read(fleet.known_hosts) .. files.read(bastion.known_hosts)
    return ssh.home(tree)
  end

  local function serve(server, ...)
    server:restart({ config = { "LogLevel VERBOSE", "KbdInteractiveAuthentication no", ... } })
    files.write(server.log_file, "")
  end

  local function connections(server)
    return ssh.logged(server, "Connection from")
  end

  local function with_password(password, is_native)
    return { ["private-key"] = fleets.UNSET, password = password, ["native-ssh"] = is_native }
  end

  local function hop()
    return "app@127.1.0.1:" .. bastion.port
  end

  setup(function()
    fleet = fleets.start({ hosts = 12 })
    bastion = fleets.start({ hosts = 1 })
    wrong = {}
    for i = 1, 7 do
      wrong[i] = accounts.new_key("ed25519")
    end
  end)

  before_each(function()
    home({})
    files.write("/etc/ssh/ssh_config", "")
    serve(fleet)
    serve(bastion)
  end)

  for name, is_native in pairs(CLIENTS) do
    describe("with " .. name, function()
      it("sends a wrong password once in a run, and then a corrected one", function()
        local herd <close> = fleet:herd(with_password("mistyped", is_native))
        local host, twin = herd.get_target("h1"), herd.get_target("ops@127.1.0.1")
        for _, result in ipairs(herd.wait_until_available({ host, twin }, CATCH)) do
          ssh.fails(result, "AUTH_ERROR", "password")
        end
        ssh.fails(host:wait_for({ path = "/", catch_errors = true }), "AUTH_ERROR", "earlier")
        host:set_config({ "ssh", "password" }, fleet.password)
        ssh.succeeds(host:run_command("echo in"))
        assert.equal(1, ssh.logged(fleet, "Failed password"))
      end)

      it("remembers a jump host's refusal", function()
        local settings = { proxyjump = hop(), ["private-key"] = wrong[1] }
        settings["native-ssh"] = is_native
        for _, result in ipairs(ssh.run_on(fleet:herd(settings, { concurrency = 2 }), "fleet")) do
          local msg = ssh.fails(result, "AUTH_ERROR", "jump host " .. hop())
          assert.equal(1, select(2, msg:gsub("jump host", "")))
        end
        assert.equal(1, connections(bastion))
      end)

      it("waits for its key without a penalty #openssh10", function()
        serve(fleet, "PerSourcePenalties yes")
        local key = accounts.new_key("ed25519")
        local herd <close> = fleet:herd({ ["private-key"] = key, ["native-ssh"] = is_native })
        herd.background(function()
          while connections(fleet) < 3 do
            herd.sleep(0.05)
          end
          accounts.authorize("ops", key)
        end)
        assert.is_true(herd.wait_until_available("h1", { retry_interval = 0.1 }).ok)
        assert.equal(0, ssh.logged(fleet, "drop connection"))
      end)

      it("spaces out a plan's own tries of one server #openssh10", function()
        serve(fleet, "PerSourcePenalties yes")
        local herd <close> = fleet:herd({ ["private-key"] = wrong[1], ["native-ssh"] = is_native })
        for _, user in ipairs({ "ops", "app", "ops", "app", "ops", "app" }) do
          ssh.fails(herd.run_command("true", user .. "@127.1.0.1", CATCH)[1], "AUTH_ERROR")
        end
        assert.equal(0, ssh.logged(fleet, "drop connection"))
      end)
    end)
  end

  it("waits for a key that the host gets later", function()
    local key = accounts.new_key("ed25519")
    local herd <close> = fleet:herd({ ["private-key"] = key, password = "mistyped" })
    herd.background(function()
      while ssh.logged(fleet, "Failed password") == 0 do
        herd.sleep(0.01)
      end
      accounts.authorize("ops", key)
    end)
    assert.is_true(herd.wait_until_available("h1", { retry_interval = 0.01 }).ok)
    assert.equal(2, connections(fleet))
  end)

  it("takes a refusal of the ssh in a ProxyCommand for a refused login", function()
    local command =
      "ProxyCommand ssh -F none -oBatchMode=yes -oUserKnownHostsFile=%s -p %d -W %%h:%%p %s"
    home({ config = command:format(bastion.known_hosts, bastion.port, "app@127.1.0.1") })
    local herd <close> = fleet:herd()
    ssh.fails(herd.remote_exec("h1", { inline = "true" }, CATCH)[1], "AUTH_ERROR", "ProxyCommand")
    assert.equal(1, connections(bastion))
  end)

  it("gets to the password after as many keys as ssh does", function()
    local _ <close> = ssh.agent({ table.unpack(wrong, 1, 5) })
    if needs.IS_OPENSSH_10 then
      serve(fleet, "PerSourcePenalties yes")
    end
    for _ = 1, 6 do
      ssh.succeeds(ssh.run(fleet, with_password(fleet.password)))
    end
    assert.equal(6, connections(fleet))
  end)

  it("offers no key that the host has no use for", function()
    local _ <close> = ssh.agent(wrong)
    for i, methods in ipairs({ "password", "publickey,password" }) do
      serve(fleet, "AuthenticationMethods " .. methods)
      ssh.succeeds(ssh.run(fleet, { password = fleet.password }))
      assert.equal(1, connections(fleet), i)
    end
  end)

  it("offers first the agent's copy of a key file, as ssh does", function()
    local _, socket = ssh.agent({ wrong[1], wrong[2], fleet.key })
    local agent = "IdentityAgent " .. socket
    local named = ("%s\nIdentityFile %s\nIdentityFile %s"):format(agent, wrong[3], fleet.key)
    for _, tree in ipairs({
      { config = agent, id_ed25519 = files.read(fleet.key) },
      { config = named },
    }) do
      home(tree)
      ssh.succeeds(ssh.run(fleet, { ["private-key"] = fleets.UNSET }))
    end
    assert.equal(0, ssh.logged(fleet, "Failed publickey"))
  end)

  describe("through OpenSSH", function()
    local NATIVE = { ["native-ssh"] = true, ["connect-timeout"] = 60 }

    local function all_succeed(settings)
      for _, result in ipairs(ssh.run_on(fleet:herd(settings), "fleet")) do
        ssh.succeeds(result)
      end
    end

    it("logs in to a jump host once, wherever that is named", function()
      home({ config = "CanonicalizeHostname yes" })
      all_succeed({ proxyjump = hop() })
      assert.equal(1, connections(bastion))
      home({ config = "CanonicalizeHostname yes\nMatch user ops\n  ProxyJump " .. hop() })
      all_succeed({})
      assert.equal(2, connections(bastion))
    end)

    it("keeps a canonical name that has a jump host", function()
      files.append("/etc/hosts", "\n127.1.0.1 web.fleet.test web.fleet.test.\n")
      local config = "CanonicalizeHostname yes\nCanonicalDomains fleet.test\n"
      home({ config = config .. "Host *.fleet.test\n  User app\n  ProxyJump " .. hop() })
      local settings = { host = "web", user = fleets.UNSET, ["host-key-check"] = false }
      local herd <close> = fleet:herd(settings)
      assert.equal("app", herd.run_command("id -un", "web")[1].text)
      assert.equal(1, connections(bastion))
    end)

    it("fails a host that the jump host cannot reach, and keeps that login", function()
      local settings = { ["native-ssh"] = true, proxyjump = hop(), port = process.free_port() }
      ssh.fails(ssh.run(fleet, settings), "CONNECT_ERROR", "forwarding")
      assert.equal(1, connections(bastion))
      assert.equal(1, ssh.logged(bastion, "connect_to"))
    end)

    it("comes back to a server that sheds connections", function()
      serve(fleet, "MaxStartups 2")
      all_succeed(NATIVE)
      assert.matches("drop connection", fleet:log())
    end)
  end)
end)

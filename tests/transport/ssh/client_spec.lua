local accounts = require("tests.support.accounts")
local files = require("tests.support.files")
local fleets = require("tests.support.fleet")
local process = require("tests.support.process")
local ssh = require("tests.transport.ssh.helpers")
local terminal = require("tests.support.terminal")
local uv = require("luv")

local function all_succeed(results)
  for _, result in ipairs(results) do
    ssh.succeeds(result)
  end
end

describe("reaching a host", function()
  local fleet, bastion

  local function home(config)
    local known = files.read(fleet.known_hosts) .. files.read(bastion.known_hosts)
    return ssh.home({ known_hosts = known, config = config })
  end

  local function hop(index)
    return ("app@%s:%d"):format(bastion.addresses[index], bastion.port)
  end

  local function run_at(uri, settings)
    local inventory = { config = { ssh = settings } }
    return ssh.run_on(fleet:herd(nil, { inventory = inventory }), uri)[1]
  end

  setup(function()
    fleet = fleets.start({ hosts = 50 })
    bastion =
      fleets.start({ host_key = accounts.new_key("ed25519"), config = { "MaxStartups 10" } })
  end)

  before_each(function()
    home()
    files.write(bastion.log_file, "")
  end)

  it("follows an alias in ssh_config, under the inventory", function()
    home(files.read(fleet.ssh_config))
    ssh.succeeds(run_at("h2"))
    assert.equal("app", ssh.run_on(fleet:herd(nil, { inventory = {} }), "app@h2", "id -un")[1].text)
    ssh.fails(run_at("h2", { ["load-config"] = false }), "CONNECT_ERROR", "cannot look up h2")
  end)

  it("works over IPv6, and tries each address of a name", function()
    local only_ipv4 <close> = fleets.start({ config = { "ListenAddress 127.1.0.1" } })
    files.append("/etc/hosts", "\n::1 several\n127.9.9.9 several\n127.1.0.1 several\n")
    files.write("/etc/host.conf", "multi on\n")
    local settings = { ["private-key"] = fleet.key, ["host-key-check"] = false }
    ssh.succeeds(run_at("ops@several:" .. only_ipv4.port, settings))
    ssh.succeeds(run_at("ops@[::1]:" .. fleet.port, settings))
  end)

  it("says so when nothing listens", function()
    local port = process.free_port()
    ssh.fails(ssh.run(fleet, { port = port }), "CONNECT_ERROR", port .. ": connection refused")
  end)

  it("gives up on a silent listener, while the others go on", function()
    local listener = uv.new_tcp()
    listener:bind("127.1.0.1", process.free_port())
    listener:listen(8, function() end)
    local herd = fleet:herd()
    herd.get_target("h1"):set_config({ "ssh", "port" }, listener:getsockname().port)
    herd.get_target("h1"):set_config({ "ssh", "connect-timeout" }, 0.2)
    local results = ssh.run_on(herd, "h1,h2")
    listener:close()
    ssh.fails(results[1], "CONNECT_ERROR", "Timeout after 0.2 seconds")
    ssh.succeeds(results[2])
  end)

  it("gives up on a listener that floods, while the others go on", function()
    local port = process.free_port()
    local flood = process.start({
      "lua5.4",
      "-e",
      ([[
      local uv = require("luv")
      local listener, noise = uv.new_tcp(), ("noise\n"):rep(10000)
      listener:bind("127.1.0.1", %d)
      listener:listen(8, function()
        local peer = uv.new_tcp()
        listener:accept(peer)
        local function more(err)
          return err or peer:write(noise, more)
        end
        more()
      end)
      io.stdout:write("up"):flush()
      uv.run()]]):format(port),
    })
    process.wait_until(function()
      return flood:stdout() == "up"
    end)
    local herd = fleet:herd()
    herd.get_target("h1"):set_config({ "ssh", "port" }, port)
    herd.get_target("h1"):set_config({ "ssh", "connect-timeout" }, 0.3)
    local results = ssh.run_on(herd, "h1,h2")
    flood:stop()
    ssh.fails(results[1], "CONNECT_ERROR", "waiting for an SSH server")
    ssh.succeeds(results[2])
  end)

  it("comes back to a server that sheds connections", function()
    local busy <close> = fleets.start({ hosts = 30, config = { "MaxStartups 3" } })
    all_succeed(ssh.run_on(busy:herd({ ["connect-timeout"] = 60 }), "fleet"))
    assert.matches("drop connection", busy:log())
  end)

  it("gives up on a silent host before an ssh with twice the patience does #long", function()
    home("ServerAliveInterval 1\nServerAliveCountMax 3")
    local job = "echo $PPID; cat"
    local patience = { "-oServerAliveInterval=1", "-oServerAliveCountMax=6" }
    local peer = process.start({
      "ssh",
      "-F",
      fleet.ssh_config,
      patience[1],
      patience[2],
      "h1",
      "echo $PPID; sleep 60",
    })
    local connection <close> = ssh.connect(fleet)
    local stream = connection:exec(job)
    local servers = { tonumber(ssh.first_output(stream)) }
    servers[2] = process.wait_until(function()
      return tonumber(peer:stdout())
    end)
    for _, server in ipairs(servers) do
      uv.kill(server, "sigstop")
    end
    assert.matches("stopped answering keepalives", ssh.finish(stream).failure)
    assert.is_true(peer:running())
    assert.equal(2, #servers)
    for _, server in ipairs(servers) do
      uv.kill(server, "sigkill")
    end
  end)

  it("offers no weak algorithm unless it is asked for", function()
    local old <close> = fleets.start({ config = { "Ciphers aes128-cbc" } })
    ssh.fails(ssh.run(old), "CONNECT_ERROR", "no matching cipher")
    ssh.succeeds(ssh.run(old, { ["encryption-algorithms"] = { "defaults", "aes128-cbc", "new" } }))
    ssh.fails(
      ssh.run(old, { ["encryption-algorithms"] = { "defaults" } }),
      "CONNECT_ERROR",
      "in common"
    )
    ssh.fails(ssh.run(old, { ["kex-algorithms"] = { "new" } }), "CONNECT_ERROR", "kex-algorithms")
    files.write(os.getenv("HOME") .. "/.ssh/config", "Ciphers +aes128-cbc")
    ssh.succeeds(ssh.run(old, { ["ssh-command"] = "false" }))
  end)

  describe("through a jump host", function()
    it("logs in to that once", function()
      all_succeed(ssh.run_on(fleet:herd({ proxyjump = hop(1), ["connect-timeout"] = 60 }), "fleet"))
      assert.equal(1, ssh.logged(bastion, "Accepted publickey for app"))
    end)

    it("follows a chain, and a jump host's own ProxyJump", function()
      all_succeed(ssh.run_on(fleet:herd({ proxyjump = hop(1) .. ",ssh://" .. hop(2) }), "h1,h2"))
      assert.equal(2, ssh.logged(bastion, "Accepted publickey"))
      local config = "Host gate\n HostName 127.1.0.2\n Port %d\n User app\n ProxyJump %s\n"
      home(config:format(bastion.port, hop(1)) .. "Match user ops\n ProxyJump gate")
      ssh.succeeds(ssh.run(fleet))
      assert.equal(4, ssh.logged(bastion, "Accepted publickey"))
    end)

    it("carries bulk both ways", function()
      local bytes = ("0123456789abcdef"):rep(400000)
      local result = ssh.run(fleet, { proxyjump = hop(1) }, "cat", { stdin = bytes })
      assert.is_true(result.stdout == bytes)
    end)

    it("checks both keys, and names the hop that failed", function()
      ssh.home({ known_hosts = files.read(fleet.known_hosts) })
      ssh.fails(ssh.run(fleet, { proxyjump = hop(1) }), "HOST_KEY_ERROR", "jump host " .. hop(1))
      ssh.home({ known_hosts = files.read(bastion.known_hosts) })
      local message = ssh.fails(ssh.run(fleet, { proxyjump = hop(1) }), "HOST_KEY_ERROR", "ssh -J")
      assert.not_matches("jump host", message)
      local closed = ssh.run(fleet, { proxyjump = hop(1), port = process.free_port() })
      ssh.fails(closed, "CONNECT_ERROR", "cannot reach 127.1.0.1")
    end)

    it("is refused once for all the hosts behind it, and gets no password", function()
      local settings =
        { proxyjump = hop(1), ["private-key"] = fleets.UNSET, password = "app-secret" }
      for _, result in ipairs(ssh.run_on(fleet:herd(settings), "fleet")) do
        ssh.fails(result, "AUTH_ERROR", "jump host " .. hop(1))
      end
      assert.is_true(ssh.logged(bastion, "Disconnected from") <= 1)
    end)

    it("asks once at a terminal for that host's password", function()
      local project = fleet:project(
        {},
        { proxyjump = hop(1), ["private-key"] = fleet:new_key("ed25519") }
      )
      local argv = { files.build .. "/bin/moonherd", "command", "run", "true", "-t", "h1,h2,h3" }
      local screen = terminal.start(argv, { cwd = project })
      screen:wait_for("Password for the jump host app@")
      screen:enter("app-secret")
      assert.equal(0, screen:wait(), screen:screen())
      screen:close()
    end)

    it("lets no host that never answers hold up the others", function()
      -- A listener whose queue is full drops the next connection's packets.
      local port = process.free_port()
      local deaf = process.start({
        "lua5.4",
        "-e",
        ([[
        local uv = require("luv")
        local listener = uv.new_tcp()
        listener:bind("127.1.0.1", %d)
        listener:listen(0, print)
        uv.new_tcp():connect("127.1.0.1", %d, print)
        io.stdout:write("full"):flush()
        uv.sleep(600000)]]):format(port, port),
      })
      process.wait_until(function()
        return deaf:stdout() == "full"
      end)
      local herd = fleet:herd({ proxyjump = hop(1) })
      herd.get_target("h1"):set_config({ "ssh", "port" }, port)
      herd.get_target("h1"):set_config({ "ssh", "connect-timeout" }, 2)
      local results = ssh.run_on(herd, "h1,h2")
      ssh.fails(results[1], "CONNECT_ERROR", "Timeout after 2 seconds connecting to 127.1.0.1")
      ssh.succeeds(results[2])
    end)

    it("fails running work when that is lost, and logs in again for the next", function()
      local herd = fleet:herd({ proxyjump = hop(1) })
      herd.run_command("true", "h1,h2")
      local started = files.shared_directory() .. "/started"
      local running = herd.background(function()
        return herd.run_command("touch " .. started .. "; sleep 600", "h1", { catch_errors = true })
      end)
      while not files.exists(started) do
        herd.sleep(0.01)
      end
      bastion:restart()
      assert.matches("jump host was lost", running:wait()[1].error.msg)
      all_succeed(ssh.run_on(herd, "h1,h2"))
    end)

    it("refuses a loop, and what is no host", function()
      home("ProxyJump gate")
      ssh.fails(ssh.run(fleet), "CONNECT_ERROR", "leads back to itself")
      ssh.fails(ssh.run(fleet, { proxyjump = "gate:port" }), "CONNECT_ERROR", "[user@]host[:port]")
    end)
  end)

  describe("through a ProxyCommand", function()
    it("works, and ends the command with the connection", function()
      local pid_file = files.scratch() .. "/pid"
      local command = "ProxyCommand sh -c 'echo $$ >%s; exec ssh -F %s -W %%h:%%p h1'"
      home(command:format(pid_file, bastion.ssh_config))
      local run = process.moonherd(
        { "command", "run", "true", "-t", "h1" },
        { cwd = fleet:project() }
      )
      assert.equal(0, run.status, run.stdout .. run.stderr)
      process.wait_until(function()
        return not process.alive(tonumber(files.read(pid_file)))
      end)
    end)

    it("shows what a failing one said", function()
      home("ProxyCommand no-such-proxy %h")
      ssh.fails(ssh.run(fleet), "CONNECT_ERROR", "ProxyCommand said", "no-such-proxy")
    end)
  end)
end)

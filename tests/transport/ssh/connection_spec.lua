local core = require("moonherd.core.ssh")
local fiber = require("moonherd.fiber")
local files = require("tests.support.files")
local fleets = require("tests.support.fleet")
local process = require("tests.support.process")
local random = require("tests.support.random")
local ssh = require("tests.transport.ssh.helpers")
local uv = require("luv")

local echoes = ssh.echoes

for _, server in ipairs({ "openssh", "dropbear" }) do
  describe("a connection to " .. server, function()
    local fleet

    setup(function()
      fleet = fleets.start({ server = server, latency = 0 })
    end)

    it("gives both outputs and the status, and takes input from the start", function()
      local connection <close> = ssh.connect(fleet)
      assert.equal("ops", connection.user)
      local stream = connection:exec("cat; echo err >&2; exit 3")
      stream:write("a\0b\255")
      stream:end_input()
      local ending, output = ssh.finish(stream)
      assert.same(
        { 3, "a\0b\255", "err\n" },
        { ending.exit_code, output:stdout(), output:stderr() }
      )
      assert.equal(0, ssh.finish(connection:exec("true")).exit_code)
    end)

    it("carries more than a window each way", function()
      local connection <close> = ssh.connect(fleet)
      echoes(connection, random.new():bytes(1 << 16):rep(100))
    end)

    it("runs several programs at once", function()
      local connection <close> = ssh.connect(fleet)
      local streams = {}
      for i = 1, 8 do
        streams[i] = connection:exec("read line; echo $line; exit " .. i)
      end
      for i = 8, 1, -1 do
        streams[i]:write(i .. "\n")
        local ending, output = ssh.finish(streams[i])
        assert.same({ i, i .. "\n" }, { ending.exit_code, output:stdout() })
      end
    end)

    it("starts a program once, while the last one is ending or refuses to", function()
      local connection <close> = ssh.connect(fleet)
      local log = files.shared_directory() .. "/log"
      fleet.relay:set_latency(40)
      finally(function()
        fleet.relay:set_latency(0)
      end)
      for _, afterwards in ipairs({ "0.01", "0.02", "0.03", "600" }) do
        local last = connection:exec("echo up; read line; sleep " .. afterwards)
        ssh.first_output(last)
        last:close()
        local ending = ssh.finish(connection:exec("echo ran | tee -a " .. log))
        assert.equal(0, ending.exit_code, ending.failure)
      end
      assert.equal(("ran\n"):rep(4), files.read(log))
    end)

    it("waits for a status that comes after the end of the output", function()
      local connection <close> = ssh.connect(fleet)
      assert.equal(7, ssh.finish(connection:exec("exec >&- 2>&-; sleep 0.2; exit 7")).exit_code)
    end)

    it("names the signal that ended a program", function()
      local connection <close> = ssh.connect(fleet)
      local ending = ssh.finish(connection:exec("kill -9 $$"))
      assert.same({ nil, "KILL" }, { ending.exit_code, ending.signal })
    end)

    it("does not wait for a daemon that holds the output", function()
      local connection <close> = ssh.connect(fleet)
      local ending, output = ssh.finish(connection:exec("sleep 600 & echo $!"))
      assert.equal(0, ending.exit_code)
      assert.is_true(process.alive(tonumber(output:stdout())))
    end)

    it("has no status when the server dies under a program", function()
      local connection <close> = ssh.connect(fleet)
      local stream = connection:exec("echo $PPID; cat")
      uv.kill(tonumber(ssh.first_output(stream)), "sigkill")
      local ending = ssh.finish(stream)
      assert.same({ nil, false }, { ending.exit_code, ending.unstarted })
      assert.is_string(ending.failure)
      assert.is_false(connection:alive())
      assert.is_true(connection:exec("true"):ending().unstarted)
    end)

    it("gives a terminal", function()
      local connection <close> = ssh.connect(fleet)
      assert.equal(0, ssh.finish(connection:exec("test -t 0", { tty = true })).exit_code)
      assert.equal(1, ssh.finish(connection:exec("test -t 0")).exit_code)
    end)

    it("notices its death while the loop stands still", function()
      local connection <close> = ssh.connect(fleet)
      ssh.first_output(connection:exec("echo up; cat"))
      assert.is_true(connection:alive())
      fleet.relay:cut()
      process.wait_until(function()
        return not connection:alive()
      end)
    end)

    it("ends a program's input when it closes, with no turn of the loop", function()
      local done = files.shared_directory() .. "/done"
      local connection <close> = ssh.connect(fleet)
      ssh.first_output(connection:exec("echo up; cat >/dev/null; touch " .. done))
      connection:close()
      process.wait_until(function()
        return files.exists(done)
      end)
    end)

    it("works when bytes come one at a time", function()
      fleet.relay:trickle("down")
      finally(function()
        fleet.relay:heal()
      end)
      local connection <close> = ssh.connect(fleet)
      echoes(connection, "slowly")
    end)
  end)
end

describe("a connection", function()
  local fleet

  setup(function()
    fleet = fleets.start({ latency = 0 })
  end)

  after_each(function()
    fleet.relay:heal()
    fleet.relay:set_latency(0)
    if fleet.config[1] then
      fleet:restart({ config = {} })
    end
  end)

  it("takes few round trips to a program's first output", function()
    ssh.home({
      config = core.patched and "SetEnv A=1 B=2" or "",
      known_hosts = files.read(fleet.known_hosts),
    })
    files.write("/etc/ssh/ssh_config", "")
    fleet.relay:set_latency(60)
    local round_trips = fleet.relay:round_trips(function()
      local connection <close> = ssh.connect(fleet)
      ssh.first_output(connection:exec("echo up; cat"))
    end)
    -- The greetings, the keys, the login, the channel, the program; and the goodbye.
    assert.is_true(round_trips <= (core.patched and 6 or 7), round_trips)
  end)

  it("sends the variables of SendEnv and SetEnv that ssh sends", function()
    fleet:restart({ config = { "AcceptEnv SPEC_*" } })
    local config = "SendEnv SPEC_A? SPEC_B* REFUSED\nSendEnv -SPEC_B* SPEC_C\n"
      .. 'SetEnv SPEC_C=set "SPEC_D=a = b" SPEC_D=later SPEC_E=\nSetEnv SPEC_F=ignored\n'
    local home = ssh.home({ config = config, known_hosts = files.read(fleet.known_hosts) })
    local env = { SPEC_A1 = "x\ty", SPEC_B1 = "b", SPEC_C = "sent", REFUSED = "r" }
    local command = "env | grep -E '^(SPEC_|REFUSED)' | sort"
    local theirs = process.check({
      "ssh",
      "-F",
      files.write(home .. "/for_ssh", config .. files.read(fleet.ssh_config)),
      "h1",
      command,
    }, { env = env })
    assert.equal("SPEC_A1=x\ty\nSPEC_C=set\nSPEC_D=a = b\nSPEC_E=\n", theirs)
    for _, native in ipairs({ false, true }) do
      local run = process.moonherd(
        { "command", "run", command, "-t", "h1", "--format", "json" },
        { cwd = fleet:project({}, { ["native-ssh"] = native }), env = env }
      )
      assert.equal(theirs, require("cjson").decode(run.stdout).items[1].value.stdout)
    end
  end)

  it("says that a session was refused, and has room again as soon as one ends", function()
    fleet:restart({ config = { "MaxSessions 1" } })
    local connection <close> = ssh.connect(fleet)
    local first = connection:exec("cat")
    local ending = ssh.finish(connection:exec("true"))
    assert.same({ true, true }, { ending.refused, ending.unstarted })
    first:end_input()
    ssh.finish(first)
    for _ = 1, 10 do
      assert.equal(0, ssh.finish(connection:exec("true")).exit_code)
    end
  end)

  it("has no status for a session that the server closes", function()
    fleet:restart({ config = { "ChannelTimeout session:*=1" } })
    local connection <close> = ssh.connect(fleet)
    local ending = ssh.finish(connection:exec("sleep 600"))
    assert.same({ nil, nil, false }, { ending.exit_code, ending.signal, ending.unstarted })
    assert.matches("without an exit status", ending.failure)
  end)

  it("does not start what it cannot start as asked", function()
    fleet:restart({ config = { "PermitTTY no" } })
    local connection <close> = ssh.connect(fleet)
    local ending = ssh.finish(connection:exec("true", { tty = true }))
    assert.same({ true, "the host allows no terminal" }, { ending.unstarted, ending.failure })
    assert.matches("32000 bytes", connection:exec(("x"):rep(40000)):ending().failure)
    assert.equal(0, ssh.finish(connection:exec(": " .. ("x"):rep(31000))).exit_code)
  end)

  it("holds a flood back, and serves the other streams meanwhile", function()
    local connection <close> = ssh.connect(fleet)
    local flood = connection:exec("yes")
    ssh.first_output(flood)
    for _ = 1, 5 do
      echoes(connection, "beside")
    end
    assert.is_true(#flood:take() < 2 << 20)
    flood:close()
    echoes(connection, "after")
  end)

  it("survives streams that are closed at every stage", function()
    local connection <close> = ssh.connect(fleet)
    for turns = 0, 5 do
      local stream = connection:exec("cat")
      for _ = 1, turns do
        fiber.sleep(0.002)
      end
      stream:close()
    end
    echoes(connection, "still there")
    connection:exec("true")
  end)

  it("finds a peer that has stopped, but not one that is silent", function()
    local config = "ServerAliveInterval 2\nServerAliveCountMax 1\n"
    ssh.home({ config = config, known_hosts = files.read(fleet.known_hosts) })
    local live <close> = ssh.connect(fleet)
    local silent = live:exec("cat")
    local stopped <close> = ssh.connect(fleet)
    local stream = stopped:exec("echo $PPID; cat")
    local server = tonumber(ssh.first_output(stream))
    uv.kill(server, "sigstop")
    assert.matches("stopped answering keepalives", ssh.finish(stream).failure)
    uv.kill(server, "sigkill")
    silent:end_input()
    assert.equal(0, ssh.finish(silent).exit_code)
  end)

  it("is opened again after it died while idle", function()
    local herd = fleet:herd()
    ssh.succeeds(herd.run_command("echo in", "h1")[1])
    fleet.relay:cut()
    ssh.succeeds(ssh.run_on(herd, "h1")[1])
  end)

  it("lets stock Lua's loop end, and is freed with the state", function()
    local script = [[
      require("moonherd").run_command("true", "fleet")
      require("luv").run()
      print("ended")]]
    local run = process.lua(script, { cwd = fleet:project() })
    assert.same({ 0, "ended\n", "" }, { run.status, run.stdout, run.stderr })
  end)

  it("fails cleanly wherever the handshake is cut", function()
    for bytes = 1, 1800, 150 do
      fleet.relay:cut("down", bytes)
      assert.is_false(ssh.run(fleet, { ["connect-timeout"] = 0.09 }).ok)
      fleet.relay:heal()
    end
  end)
end)

local files = require("tests.support.files")
local fleets = require("tests.support.fleet")
local process = require("tests.support.process")
local terminals = require("tests.support.terminal")

describe("the test support #plain", function()
  it("captures a program's streams and status", function()
    local run = process.run('cat; echo "$A" >&2; exit 3', { stdin = "in\0", env = { A = "it's" } })
    assert.same({ status = 3, stdout = "in\0", stderr = "it's\n" }, run)
  end)

  it("lets a started program be interrupted", function()
    local sleeper = process.start("echo ready; exec sleep 600")
    process.wait_until(function()
      return sleeper:stdout() == "ready\n"
    end)
    sleeper:signal("sigint")
    assert.equal(130, sleeper:wait().status)
  end)

  it("has only loopback", function()
    assert.matches("^1: lo:[^\n]*\n$", process.check("ip -o link show up"))
  end)

  it("drives a terminal", function()
    local terminal <close> = terminals.start('test -t 0 && read -r x && echo "got $x" && exit 4')
    terminal:enter("a;")
    assert.equal(4, terminal:wait())
    assert.matches("got a;", terminal:screen())
  end)

  for _, server in ipairs({ "openssh", "dropbear" }) do
    it("serves hosts with sudo from " .. server, function()
      local fleet <close> = fleets.start({ server = server })
      local command = "echo $SSH_CONNECTION; sudo -S id -un"
      local run = fleet:ssh("h2", command, { stdin = fleet.password .. "\n" })
      assert.matches(" 127.1.0.2 %d+\nroot\n$", run.stdout)
      fleet:stop()
      assert.equal(255, fleet:ssh("h2", "true").status)
      fleet:restart()
      assert.equal(0, fleet:ssh("h2", "true").status)
    end)
  end

  describe("relay", function()
    local relay

    -- Each line waits for its echo before the next is sent.
    local function converse(lines)
      local script =
        "exec 3<>/dev/tcp/127.0.0.1/%d; for l in %s; do echo $l >&3; head -n1 <&3; done"
      return process.start({ "bash", "-c", script:format(relay.port, lines) })
    end

    before_each(function()
      local port = process.free_port()
      local echo = process.start({ "busybox", "nc", "-ll", "-p", port, "-e", "cat" })
      process.wait_for_port(port, echo)
      relay = require("tests.support.relay").start(port, 2)
    end)

    it("counts round trips", function()
      local trips = relay:round_trips(function()
        assert.equal("a\nb\nc\n", converse("a b c"):wait().stdout)
      end)
      assert.equal(3, trips)
    end)

    it("cuts at a byte", function()
      relay:cut("down", 3)
      assert.equal("abc", converse("abcdef"):wait().stdout)
    end)

    it("stalls at a byte, and trickles the rest", function()
      relay:stall("up", 2)
      local client = converse("abcdef")
      process.wait_until(function()
        return relay:counts().down == 2
      end)
      assert.equal(2, relay:counts().up)
      relay:trickle("up")
      assert.equal("abcdef\n", client:wait().stdout)
    end)
  end)

  it("writes and reads trees", function()
    local directory = files.directory({ a = { b = "#!/bin/sh\n" }, ["c/d"] = "" })
    assert.same({ ["a/b"] = "#!/bin/sh\n", ["c/d"] = "" }, files.read_tree(directory))
    assert.equal("755", files.mode(directory .. "/a/b"))
  end)
end)

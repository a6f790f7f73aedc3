local algorithms = require("moonherd.transport.ssh.algorithms")
local fiber = require("moonherd.fiber")
local files = require("tests.support.files")
local fleets = require("tests.support.fleet")
local hash = require("moonherd.core.hash")
local process = require("tests.support.process")
local random = require("tests.support.random")
local ssh = require("tests.transport.ssh.helpers")

---Each cipher that we offer, with each MAC unless it has its own. Those with no tag cover them all.
local function suites()
  local found = {}
  for c, cipher in ipairs(algorithms.KINDS.cipher) do
    local macs = cipher:find("@") and { "defaults" } or algorithms.KINDS.mac
    for m, mac in ipairs(macs) do
      found[#found + 1] = { cipher, mac, (#macs == 1 or m % 3 == c % 3) and "" or " #long" }
    end
  end
  return found
end

describe("the packets", function()
  local fleet, bytes, path

  local function connect(cipher, mac)
    return ssh.connect(
      fleet,
      { ["encryption-algorithms"] = { cipher }, ["mac-algorithms"] = { mac } }
    )
  end

  ---Gives the ending and the output of a program, whose input begins once `prepare` has run.
  local function run(connection, command, input, prepare)
    local stream = connection:exec("echo up; read go; " .. command)
    ssh.first_output(stream)
    stream:collect(#bytes)
    if prepare then
      prepare()
    end
    stream:write("\n", input)
    stream:end_input()
    local ending, output = ssh.finish(stream)
    return ending, output:stdout()
  end

  local function is_exact(connection)
    local ending, received = run(connection, "cat " .. path, "")
    assert.equal(0, ending.exit_code, ending.failure)
    assert.equal(hash.sha256(bytes), hash.sha256(received))
    ending = run(connection, "cmp - " .. path, bytes)
    assert.equal(0, ending.exit_code, ending.failure)
  end

  local function ends_at_a_flip(connection, direction, offset)
    local command = direction == "up" and "cmp - " .. path or "cat " .. path
    local ending, received = run(connection, command, direction == "up" and bytes or "", function()
      fleet.relay:flip(direction, offset)
    end)
    fleet.relay:heal()
    assert.is_nil(ending.exit_code)
    assert.is_false(connection:alive())
    assert.is_true(#received <= offset and received == bytes:sub(1, #received))
    if direction == "down" then
      assert.matches("damaged on the way", ending.failure)
    end
  end

  setup(function()
    fleet = fleets.start({ hosts = 1, latency = 0 })
    files.write(os.getenv("HOME") .. "/.ssh/config", "ServerAliveInterval 0") -- It would hide a stall.
    -- More than a window, with a period that no block or packet shares.
    bytes = random.new():bytes(65521):rep(70)
    path = files.write(files.shared_directory() .. "/bytes", bytes, "644")
  end)

  after_each(function()
    fleet.relay:heal()
    if fleet.config[1] then
      fleet:restart({ config = {} })
    end
  end)

  for _, suite in ipairs(suites()) do
    local cipher, mac, tag = table.unpack(suite)

    describe(("of %s with %s%s"):format(cipher, mac, tag), function()
      it("are exact each way, and a flipped bit ends the connection", function()
        for _, direction in ipairs({ "up", "down" }) do
          local connection <close> = connect(cipher, mac)
          if direction == "up" then
            is_exact(connection)
          end
          ends_at_a_flip(connection, direction, 20000)
        end
      end)

      it("are all read, when many have come at once", function()
        local done = files.shared_directory() .. "/done"
        local connection <close> = connect(cipher, mac)
        local stream =
          connection:exec(("echo up; read go; head -c 900000 %s; touch %s"):format(path, done))
        ssh.first_output(stream)
        stream:collect(#bytes)
        stream:write("\n")
        process.wait_until(function()
          return files.exists(done)
        end)
        local ended, _, output = fiber.within(30, ssh.finish, stream)
        assert.is_true(ended and output:stdout() == bytes:sub(1, 900000))
      end)

      it("are exact across new keys", function()
        fleet:restart({ config = { "RekeyLimit 256K", "LogLevel DEBUG" } })
        files.write(fleet.log_file, "")
        local connection <close> = connect(cipher, mac)
        ssh.echoes(connection, bytes:sub(1, 3 << 20))
        assert.is_true(ssh.logged(fleet, "SSH2_MSG_NEWKEYS received") > 2)
        assert.is_true(ssh.logged(fleet, "cipher: " .. cipher) > 2)
      end)

      it("are exact at every size near a block's, and guarded in every part #long", function()
        local connection <close> = connect(cipher, mac)
        local stream = connection:exec("cat")
        for size = 1, 600 do
          stream:write(bytes:sub(1, size))
          assert.equal(bytes:sub(1, size), ssh.first_output(stream))
        end
        for _, offset in ipairs({ 0, 2, 3, 4, 15, 16, 40, 8200, 16400, 32780, 32800, 99999 }) do
          local flipped <close> = connect(cipher, mac)
          ends_at_a_flip(flipped, "down", offset)
        end
      end)
    end)
  end
end)

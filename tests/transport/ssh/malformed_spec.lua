local core = require("moonherd.core.ssh")
local files = require("tests.support.files")
local fleets = require("tests.support.fleet")
local needs = require("tests.support.needs")
local process = require("tests.support.process")
local ssh = require("tests.transport.ssh.helpers")
local uv = require("luv")

local CIPHERS = { "gcm", "etm", "chacha" }
local BAD_PACKETS = { "short-packet", "huge-length", "long-padding", "empty-payload" }

local CUT_SHORT = "A message is cut short"
local BAD_GROUP = "Diffie-Hellman group is not of 2048 to 8192 bits"
local BAD_VALUE = "Diffie-Hellman value is not valid"

---The faults of faulty_server.py, and what the user is told of each.
local BAD_MESSAGES = {
  { "short-extensions", CUT_SHORT },
  { "short-service", CUT_SHORT },
  { "short-refusal", CUT_SHORT },
  { "short-request", CUT_SHORT },
  { "short-data", CUT_SHORT },
  { "short-exit-status", CUT_SHORT },
  { "short-exit-signal", CUT_SHORT },
  { "window-overflow", "window grew too large" },
  { "small-group", BAD_GROUP },
  { "large-group", BAD_GROUP },
  { "generator-one", "dh key pair generation failed" },
  { "value-one", BAD_VALUE },
  { "value-last", BAD_VALUE },
  { "value-sparse", BAD_VALUE },
  { "extension-as-kex", "algorithm" },
  { "other-cipher", "other algorithms for its new keys" },
}

describe("one host among sound ones", function()
  local fleet, server, port, fault_file

  ---Gives the faulty host's Result, having seen the others succeed. `up` and `down` are ciphers.
  local function run_with(fault, up, down, key)
    if not core.patched then
      needs.skip("our own libssh2")
    end
    files.write(fault_file, table.concat({ fault, up, down }, " "))
    local settings = {
      ["host-key-check"] = false,
      ["load-config"] = false,
      ["private-key"] = key,
      ["ssh-command"] = "false",
    }
    local targets = { "h1", "127.0.0.1:" .. port, "h2" }
    local results = ssh.run_on(fleet:herd(settings), targets, "echo in", { raw = true })
    ssh.succeeds(results[1])
    ssh.succeeds(results[3])
    return results[2]
  end

  local function assert_fails(result, text)
    assert.is_false(result.ok)
    assert.matches(text, result.error.msg, 1, true)
  end

  setup(function()
    if not uv.fs_stat("/usr/lib/python3/dist-packages/cryptography") then
      needs.skip("python3-cryptography")
    end
    fleet = fleets.start({ hosts = 2 })
    port = process.free_port()
    fault_file = files.write(files.directory() .. "/fault", "none gcm gcm")
    local script = files.root .. "/tests/transport/ssh/faulty_server.py"
    server = process.start({ "/usr/bin/python3", script, port, fault_file })
    process.wait_for_port(port, server)
  end)

  teardown(function()
    return server and server:stop()
  end)

  for _, down in ipairs(CIPHERS) do
    for _, up in ipairs(CIPHERS) do
      it(("may take %s and send %s"):format(up, down), function()
        ssh.succeeds(run_with("none", up, down))
      end)
    end

    for _, fault in ipairs(BAD_PACKETS) do
      it(("fails alone for %s under %s"):format(fault, down), function()
        assert_fails(run_with(fault, down, down), "a packet was damaged")
      end)
    end
  end

  for _, case in ipairs(BAD_MESSAGES) do
    local fault, text = table.unpack(case)
    it("fails alone for " .. fault, function()
      assert_fails(run_with(fault, "chacha", "chacha"), text)
    end)
  end

  it("may name an RSA signature thousands of times", function()
    ssh.succeeds(run_with("repeated-signatures", "gcm", "gcm", fleet:new_key("rsa")))
  end)
end)

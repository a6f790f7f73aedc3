local core = require("moonherd.core.ssh")
local fiber = require("moonherd.fiber")
local fleets = require("tests.support.fleet")
local process = require("tests.support.process")
local ssh = require("tests.transport.ssh.helpers")

local AGENT_SUCCESS, AGENT_EXTENSION = 6, 27

local ASK_AGENT = [[
import os, socket, sys
agent = socket.socket(socket.AF_UNIX)
agent.connect(os.environ["SSH_AUTH_SOCK"])
agent.sendall(sys.stdin.buffer.read())
print(agent.recv(5, socket.MSG_WAITALL)[4])
]]

---OpenSSH's agent checks that the host's key has signed the session's id.
local function agent_takes(binding)
  local request = string.pack(">Bs4", AGENT_EXTENSION, "session-bind@openssh.com") .. binding
  local stdin = string.pack(">s4", request .. "\0")
  return tonumber(process.check({ "python3", "-c", ASK_AGENT }, { stdin = stdin })) == AGENT_SUCCESS
end

describe("a session's binding", function()
  local fleet

  local function shake_hands(kex)
    local session = core.session()
    assert(session:prefer("kex", kex))
    session:dial(fleet.addresses[1], tostring(fleet.port))
    while not session:handshake() do
      assert(not session:failure(), session:failure())
      fiber.watch(session)
    end
    return session
  end

  setup(function()
    fleet = fleets.start({ hosts = 1 })
  end)

  for _, kex in ipairs({
    "curve25519-sha256",
    "ecdh-sha2-nistp384",
    "diffie-hellman-group14-sha256",
  }) do
    it("satisfies OpenSSH's agent after " .. kex, function()
      local _ <close> = ssh.agent({ fleet.key })
      local session <close> = shake_hands(kex)
      local binding, why = session:binding()
      if not core.patched then
        return assert.matches("system's libssh2 cannot", why)
      end
      assert.equal(session:host_key(), (string.unpack(">s4", binding)))
      assert.is_false(agent_takes(binding:sub(1, -2) .. string.char(binding:byte(-1) ~ 1)))
      assert.is_true(agent_takes(binding))
    end)
  end

  it("is not there before the key exchange, nor after the end", function()
    local fresh <close> = core.session()
    assert.is_nil((fresh:binding()))
    local ended = shake_hands("curve25519-sha256")
    ended:close()
    assert.is_nil((ended:binding()))
  end)
end)

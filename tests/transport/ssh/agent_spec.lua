---Keys that `ssh-add -h` restricts to some hosts.
local accounts = require("tests.support.accounts")
local files = require("tests.support.files")
local fleets = require("tests.support.fleet")
local process = require("tests.support.process")
local ssh = require("tests.transport.ssh.helpers")
local uv = require("luv")

local NO_KEY = { ["private-key"] = fleets.UNSET }

---Serves $2 like an agent from before binding: it refuses extensions, and passes the rest to $1.
---It lets the first $3 extensions through.
local OLD_AGENT = [[
import socket, socketserver, sys
allowed = int(sys.argv[3])
def message(file):
    size = file.read(4)
    return size and size + file.read(int.from_bytes(size, "big"))
class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        global allowed
        agent = socket.socket(socket.AF_UNIX)
        agent.connect(sys.argv[1])
        while request := message(self.rfile):
            allowed -= request[4] == 27
            if request[4] == 27 and allowed < 0:
                self.wfile.write(b"\0\0\0\1\5")
            else:
                agent.sendall(request)
                self.wfile.write(message(agent.makefile("rb")))
socketserver.ThreadingUnixStreamServer(sys.argv[2], Handler).serve_forever()
]]

describe("an agent's restricted key", function()
  local near, far, key, hosts

  local function configure(text)
    ssh.home({
      config = text,
      known_hosts = files.read(near.known_hosts) .. files.read(far.known_hosts),
    })
  end

  ---Starts an agent that holds the key, for these destinations.
  local function restrict(...)
    local arguments = { "-H", hosts }
    for _, destination in ipairs({ ... }) do
      table.insert(arguments, "-h")
      table.insert(arguments, destination)
    end
    table.insert(arguments, key)
    return select(2, ssh.agent(arguments))
  end

  local function behind_old_agent(socket, extensions)
    local path = files.shared_directory() .. "/old"
    process.start({ "python3", "-c", OLD_AGENT, socket, path, extensions })
    process.wait_until(function()
      return uv.fs_stat(path)
    end)
    uv.os_setenv("SSH_AUTH_SOCK", path)
  end

  ---Whether a command on `near` gets on to `far` with the forwarded agent.
  local function hops_on(settings)
    local hop = "/usr/bin/ssh -nF none -o BatchMode=yes -o StrictHostKeyChecking=no "
      .. ("-o UserKnownHostsFile=/dev/null -p %d 127.1.0.1 true"):format(far.port)
    local result = ssh.run(near, settings, "test -S $SSH_AUTH_SOCK && echo forwarded; " .. hop)
    assert.equal("forwarded\n", result.stdout)
    return result.ok
  end

  setup(function()
    near = fleets.start()
    far = fleets.start({ host_key = accounts.new_key("ecdsa"), config = { "LogLevel VERBOSE" } })
    key = near:new_key("ed25519")
    local lines = ("near %s\nfar %s\n"):format(ssh.public(near.host_key), ssh.public(far.host_key))
    hosts = files.write(files.scratch() .. "/hosts", lines)
    files.write("/etc/ssh/ssh_config", "")
  end)

  before_each(function()
    uv.os_unsetenv("SSH_CONNECTION")
    files.write(far.log_file, "")
  end)

  it("gets from a target only to the hops that it allows", function()
    configure("ForwardAgent yes")
    for _, settings in ipairs({ {}, { proxyjump = "ops@127.1.0.2:" .. near.port } }) do
      restrict("near", "far")
      assert.is_false(hops_on(settings))
      restrict("near", "near>far")
      assert.is_true(hops_on(settings))
      ssh.agent({ key })
      assert.is_true(hops_on(settings))
    end
  end)

  it("logs in to its host, and is not offered to another", function()
    configure("")
    restrict("near")
    ssh.succeeds(ssh.run(near, NO_KEY))
    ssh.fails(ssh.run(far, NO_KEY), "AUTH_ERROR")
    assert.equal(0, ssh.logged(far, "publickey"))
    restrict("app@near")
    ssh.fails(ssh.run(near, NO_KEY), "AUTH_ERROR")
  end)

  it("logs in to a jump host, and to the host behind it", function()
    configure("")
    local settings = { ["private-key"] = fleets.UNSET, proxyjump = "ops@127.1.0.2:" .. near.port }
    restrict("near", "far")
    ssh.succeeds(ssh.run(far, settings))
    restrict("near")
    ssh.fails(ssh.run(far, settings), "AUTH_ERROR")
  end)

  it("logs in from a host that the agent was forwarded to", function()
    configure("ForwardAgent yes")
    local function forwarded_to_near()
      local connection = ssh.connect(near)
      local socket = ssh.first_output(connection:exec("printf %s $SSH_AUTH_SOCK; exec cat"))
      configure("")
      uv.os_setenv("SSH_AUTH_SOCK", socket)
      uv.os_setenv("SSH_CONNECTION", "127.0.0.1 50000 127.1.0.1 22")
      return connection
    end
    restrict("near", "near>far")
    local _ <close> = forwarded_to_near()
    ssh.succeeds(ssh.run(far, NO_KEY))
  end)

  describe("in an agent that declines to be bound", function()
    local COMMAND = "ssh-add -l >/dev/null && echo listed || echo closed"

    it("still logs in, if it has no limits", function()
      configure("")
      behind_old_agent(select(2, ssh.agent({ key })), 0)
      ssh.succeeds(ssh.run(near, NO_KEY))
    end)

    it("is forwarded by OpenSSH or not at all", function()
      configure("ForwardAgent yes")
      local _, socket = ssh.agent({ key })
      behind_old_agent(socket, 0)
      assert.equal("listed", ssh.run(near, nil, COMMAND).text)
      local missing = { ["ssh-command"] = "/no/ssh" }
      ssh.fails(ssh.run(near, missing), "CONNECT_ERROR", "cannot be bound")
      behind_old_agent(socket, 1)
      assert.equal("closed", ssh.run(near, missing, COMMAND).text)
    end)
  end)
end)

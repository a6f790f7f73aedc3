local accounts = require("tests.support.accounts")
local files = require("tests.support.files")
local fleets = require("tests.support.fleet")
local needs = require("tests.support.needs")
local process = require("tests.support.process")
local ssh = require("tests.transport.ssh.helpers")
local uv = require("luv")

local NO_KEY = { ["private-key"] = fleets.UNSET }

local KERBEROS = [[
[libdefaults]
default_realm = SPEC.TEST
dns_lookup_kdc = false
dns_canonicalize_hostname = false
rdns = false
[realms]
SPEC.TEST = {
  kdc = 127.0.0.1
}
]]

local REALM = [[
kdb5_util create -s -P master
kadmin.local addprinc -pw ticket ops
kadmin.local addprinc -randkey host/127.1.0.1
kadmin.local ktadd host/127.1.0.1
]]

local TOKEN = [[
softhsm2-util --init-token --free --label spec --pin 123456 --so-pin 654321
openssl genpkey -algorithm RSA -out key.pem
softhsm2-util --import key.pem --token spec --label key --id 01 --pin 123456
ssh-keygen -D "$0" >key.pub
]]

-- OpenSSH 9.2 names RSA among its signatures even where it takes none.
local WITHOUT_RSA = [[
import asyncio, asyncssh, sys
async def main(port, host_key, authorized):
    def greet(process):
        process.stdout.write("in\n")
        process.exit(0)
    await asyncssh.listen("127.1.0.1", int(port), server_host_keys=[host_key], gss_host=None,
        authorized_client_keys=authorized, signature_algs=["ssh-ed25519"], process_factory=greet)
    await asyncio.Future()
asyncio.run(main(*sys.argv[1:]))
]]

describe("less common credentials #plain", function()
  local fleet

  local function home(config)
    ssh.home({ config = config, known_hosts = files.read(fleet.known_hosts) })
  end

  setup(function()
    fleet = fleets.start({
      config = { "GSSAPIAuthentication yes", "GSSAPIStrictAcceptorCheck no", "MaxAuthTries 3" },
    })
  end)

  before_each(function()
    home("")
    files.write(fleet.log_file, "")
  end)

  it("a Kerberos ticket logs in, even if the agent's keys use up the host's patience", function()
    needs.program("krb5kdc")
    files.write("/etc/krb5.conf", KERBEROS)
    process.check({ "sh", "-ec", REALM })
    local kdc <close> = process.start({ "krb5kdc", "-n" })
    process.wait_for_port(88, kdc)
    process.check({ "kinit", "ops" }, { stdin = "ticket\n" })
    finally(function()
      process.check({ "kdestroy" })
    end)
    home("GSSAPIAuthentication yes")
    ssh.succeeds(ssh.run(fleet, NO_KEY))
    local wrong = {}
    for i = 1, 4 do
      wrong[i] = accounts.new_key("ed25519")
    end
    local _ <close> = ssh.agent(wrong)
    ssh.succeeds(ssh.run(fleet, NO_KEY))
    assert.equal(2, ssh.logged(fleet, "Accepted gssapi-with-mic"))
  end)

  it("a PKCS#11 token logs in, with its PIN asked for once", function()
    needs.program("softhsm2-util")
    local directory, library = files.scratch(), "/usr/lib/softhsm/libsofthsm2.so"
    process.check({ "sh", "-ec", TOKEN, library }, { cwd = directory })
    accounts.authorize("ops", directory .. "/key")
    home("PKCS11Provider " .. library)
    local project = fleet:project({}, NO_KEY)
    local screen <close> = ssh.on_terminal({ "command", "run", "true", "-t", "fleet" }, project)
    screen:wait_for("Enter PIN for 'spec")
    screen:enter("123456")
    assert.equal(0, screen:wait(), screen:screen())
    assert.equal(3, ssh.logged(fleet, "Accepted publickey"))
    ssh.fails(ssh.run(fleet, NO_KEY), "AUTH_ERROR", "ssh_config sets PKCS11Provider")
  end)

  it("a security key logs in, from its file and from the agent", function()
    local provider = files.scratch() .. "/key.so"
    process.check({
      "cc",
      "-shared",
      "-fPIC",
      "-o",
      provider,
      "tests/support/security_key.c",
      "-lcrypto",
    })
    local key = fleet:new_key("ed25519-sk", "", { "-w", provider })
    home("SecurityKeyProvider " .. provider)
    ssh.succeeds(ssh.run(fleet, { ["private-key"] = key }))

    home("")
    local _ <close> = ssh.agent({ "-S", provider, key }, { "-P", provider })
    ssh.succeeds(ssh.run(fleet, { ["private-key"] = fleets.UNSET, ["ssh-command"] = "false" }))
    assert.equal(2, ssh.logged(fleet, "ssh2: ED25519-SK"))
  end)

  it("a host that takes no RSA key gets the next one", function()
    local port, python = process.free_port(), "/usr/bin/python3"
    if not uv.fs_stat("/usr/lib/python3/dist-packages/asyncssh") then
      needs.skip("asyncssh")
    end
    local server <close> =
      process.start({ python, "-c", WITHOUT_RSA, port, fleet.host_key, fleet.key .. ".pub" })
    process.wait_for_port(port, server)
    local settings = { port = port, ["host-key-check"] = false, ["ssh-command"] = "false" }
    settings["private-key"] = accounts.new_key("rsa")
    ssh.fails(ssh.run(fleet, settings), "AUTH_ERROR", "takes no RSA keys")
    home("IdentityFile " .. fleet.key)
    ssh.succeeds(ssh.run(fleet, settings, "greet", { raw = true }))
  end)
end)

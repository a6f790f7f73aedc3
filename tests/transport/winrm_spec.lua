local files = require("tests.support.files")
local hosts = require("tests.transport.hosts")
local merge = require("moonherd.base.tables").merge
local needs = require("tests.support.needs")
local process = require("tests.support.process")
local uv = require("luv")

local KRB5 = [[
[libdefaults]
  default_realm = EXAMPLE.TEST
  dns_lookup_kdc = false
[realms]
  EXAMPLE.TEST = {
    kdc = 127.0.0.1:8888
    database_name = HOME/database
    key_stash_file = HOME/stash
    kdc_listen = 127.0.0.1:8888
    kdc_tcp_listen = 8888
  }
]]

local REALM = [[
kdb5_util create -s -P master
kadmin.local addprinc -pw secret admin
kadmin.local addprinc -randkey HTTP/localhost
kadmin.local ktadd -k "$KRB5_KTNAME" HTTP/localhost
]]

local function start_kdc()
  local home = files.scratch()
  local config = files.write(home .. "/krb5.conf", (KRB5:gsub("HOME", home)))
  uv.os_setenv("KRB5_CONFIG", config)
  uv.os_setenv("KRB5_KDC_PROFILE", config)
  uv.os_setenv("KRB5_KTNAME", home .. "/keytab")
  uv.os_setenv("KRB5CCNAME", home .. "/tickets")
  needs.program("krb5kdc")
  process.check({ "sh", "-ec", REALM })
  process.wait_for_port(8888, process.start({ "krb5kdc", "-n" }))
  process.check({ "kinit", "admin" }, { stdin = "secret\n" })
end

-- NTLM needs MD4.
local LEGACY = [[
openssl_conf = main
[main]
providers = providers
[providers]
default = on
legacy = on
[on]
activate = 1
]]

local PYWINRM = [[
import os, sys, winrm
link = winrm.Protocol(sys.argv[1], "ntlm", "CORP\\admin", os.environ["PASSWORD"], message_encryption="always")
shell = link.open_shell(codepage=65001)
command = link.run_command(shell, "powershell", ["-Command", '"Start-Sleep -m 400; 6 * 7; exit 3"'])
print(link.get_command_output(shell, command))
link.cleanup_command(shell, command)
link.close_shell(shell)
]]

local KERBEROS = { realm = "EXAMPLE.TEST" }
local BASIC = { ["basic-auth-only"] = true, user = "admin" }

-- Those that use NTLM are #plain, as gss-ntlmssp leaks. ntlm_spec.lua runs it under the sanitizers.
describe("winrm", function()
  local plain, plain_server, secure, secure_server

  lazy_setup(function()
    start_kdc()
    plain, plain_server = hosts.winrm_server(false)
    secure, secure_server = hosts.winrm_server(true)
  end)

  after_each(function()
    assert.is_nil((plain_server:stdout() .. secure_server:stdout()):match("REJECTED.-\n"))
  end)

  local function target_with(...)
    local herd = hosts.herd("winrm", merge(...), { "win" })
    finally(herd.close)
    return herd.get_target("win"), herd
  end

  local function attempt(target, command)
    return target:run_command(command or "'ü'", { catch_errors = true })
  end

  local function outcome(...)
    local target, herd = target_with(...)
    local result = attempt(target)
    herd.close()
    return result.error and result.error.issue_code .. ": " .. result.error.msg or result.stdout
  end

  local function order(path)
    local url = ("http://localhost:%d/%s"):format(plain.port, path)
    local http = require("moonherd.io.http")
    local client <close> = http.client()
    assert.equal(200, http.request(client, { url = url, proxy = "" }).status)
  end

  it("is tested against a server that pywinrm accepts #plain", function()
    local url = ("http://localhost:%d/wsman"):format(plain.port)
    local env =
      { PASSWORD = plain.password, OPENSSL_CONF = files.write(files.scratch() .. "/c", LEGACY) }
    assert.equal(
      "(b'42\\n', b'', 3)\n",
      process.check({ "/usr/bin/python3", "-c", PYWINRM, url }, { env = env })
    )
  end)

  it("logs in over TLS with NTLM that is bound to the certificate, or with Basic #plain", function()
    assert.equal("ü\n", outcome(secure))
    assert.equal("ü\n", outcome(secure, BASIC))
  end)

  it("logs in with a Kerberos ticket, and encrypts with it", function()
    assert.equal("ü\n", outcome(plain, KERBEROS))
    assert.equal("ü\n", outcome(secure, KERBEROS))
    local tickets = os.getenv("KRB5CCNAME")
    uv.os_setenv("KRB5CCNAME", tickets .. "-none")
    local without = outcome(plain, KERBEROS)
    uv.os_setenv("KRB5CCNAME", tickets)
    assert.matches("^AUTH_ERROR: .*kinit", without)
  end)

  it("says when the password is wrong #plain", function()
    local expected = "^AUTH_ERROR: .*Authentication failed for https?://localhost:%d+/wsman"
    assert.matches(expected, outcome(plain, { password = "wrong" }))
    assert.matches(expected, outcome(secure, { password = "wrong", ["basic-auth-only"] = true }))
  end)

  it("sends a wrong password once in a run #plain", function()
    for _, is_basic in ipairs({ false, true }) do
      local settings = { password = "wrong", ["basic-auth-only"] = is_basic }
      local target, _ <close> = target_with(secure, settings)
      local opts = { catch_errors = true }
      assert.equal("AUTH_ERROR", target:wait_until_available(opts).error.issue_code)
      assert.matches("not sent again", target:run_command("1", opts).error.msg)
    end
  end)

  it("checks the certificate, unless told not to", function()
    local other = { cacert = hosts.certificate() }
    assert.matches("certificate.*Set cacert", outcome(secure, BASIC, other))
    assert.matches("subject name", outcome(secure, BASIC, { host = "127.0.0.1" }))
    assert.matches(
      "^AUTH_ERROR",
      outcome(secure, BASIC, other, { ["ssl-verify"] = false, password = "x" })
    )
  end)

  it("never sends Basic over plain HTTP", function()
    assert.matches("unencrypted. Set ssl to true", outcome(plain, { ["basic-auth-only"] = true }))
  end)

  it("says once that files do not travel over SMB", function()
    local settings =
      merge(plain, KERBEROS, { ["file-protocol"] = "smb", port = process.free_port() })
    local herd, said = hosts.herd("winrm", settings, { "a", "b" }), {}
    finally(herd.close)
    herd.subscribe("log", function(event)
      said[#said + 1] = event.level == "warn" and event.message or nil
    end)
    herd.run_command("1", "a,b", { catch_errors = true })
    assert.same({ "file-protocol smb is not supported, so files travel over WinRM" }, said)
  end)

  it("says when nothing listens", function()
    assert.matches(
      "^CONNECT_ERROR: Failed to connect to win",
      outcome(plain, KERBEROS, { port = process.free_port() })
    )
  end)

  it("keeps one shell, makes another when it is lost or has spent the quota", function()
    local seen, target, herd = #plain_server:stdout(), target_with(plain, KERBEROS)
    assert.equal(0xFFFFFFFF, attempt(target, "exit -1").exit_code)
    order("reset")
    assert.equal("ü\n", attempt(target).stdout)
    order("spend")
    assert.equal("ü\n", attempt(target).stdout)
    herd.close()
    local log = plain_server
      :stdout()
      :sub(seen + 1)
      :gsub("%a+\n", { ["Send\n"] = "", ["Receive\n"] = "", ["TimedOut\n"] = "" })
    assert.equal(
      "Create " .. ("Command Signal Command Delete Create "):rep(2) .. "Command Signal Delete ",
      (log:gsub("\n", " "))
    )
  end)

  it("does not know the outcome after a fault", function()
    local target = target_with(plain, KERBEROS)
    local result = target:run_command("'begun'; Start-Sleep 60", {
      catch_errors = true,
      on_output = function()
        order("fail")
      end,
    })
    order("reset")
    assert.equal("moonherd/outcome-unknown", result.error.kind)
    assert.matches("provider host process", result.error.msg)
  end)

  it("takes no reply over plain HTTP that is not encrypted, or is cut short", function()
    local sealing = require("moonherd.transport.winrm.sealing")
    local session <close> = assert(require("moonherd.core.gss").kerberos("HTTP/host@A"))
    local head = "Length=5\r\nContent-Type: application/octet-stream\r\n"
    for _, body in ipairs({
      "<Envelope/>",
      head,
      head .. "\255\255\255\255x--Encrypted Boundary--\r\n",
      head .. "\16\0\0\0" .. ("x"):rep(21) .. "--Encrypted Boundary--\r\n",
    }) do
      assert.is_nil((sealing.unseal(session, body)))
    end
  end)
end)

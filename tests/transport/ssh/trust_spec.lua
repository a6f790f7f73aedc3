local accounts = require("tests.support.accounts")
local files = require("tests.support.files")
local fleets = require("tests.support.fleet")
local hash = require("moonherd.core.hash")
local process = require("tests.support.process")
local random = require("tests.support.random")
local ssh = require("tests.transport.ssh.helpers")

describe("a host's key", function()
  local fleet, keys, name, right, other

  local function known(lines, config)
    return ssh.home({ known_hosts = table.concat(lines, "\n"), config = config }) .. "/known_hosts"
  end

  local function hashed(lines)
    local path = known(lines)
    process.check({ "ssh-keygen", "-H", "-f", path })
    return path
  end

  setup(function()
    keys = { accounts.new_key("ed25519"), accounts.new_key("ecdsa"), accounts.new_key("rsa") }
    local config = { "HostKey " .. keys[1], "HostKey " .. keys[2], "HostKey " .. keys[3] }
    fleet = fleets.start({ config = config, host_key = keys[1] })
    name, right = ("[%s]:%d"):format(fleet.addresses[1], fleet.port), ssh.public(keys[1])
    other = ssh.public(accounts.new_key("ed25519"))
  end)

  it("may be known in any one of its types", function()
    for _, key in ipairs(keys) do
      known({ name .. " " .. ssh.public(key) })
      ssh.succeeds(ssh.run(fleet))
    end
  end)

  it("is found in every form, after lines that are broken", function()
    local noise = "broken\n|1|x|y z\n@what * " .. other .. "\n@cert-authority *.example " .. other
    for _, line in ipairs({
      "a,b," .. name .. ",c " .. right .. " a comment",
      "[127.1.?.*]:*\t" .. right .. "\r",
      fleet.addresses[1] .. " " .. right,
      name .. " " .. other .. "\n  " .. name .. " " .. right,
      files.read(hashed({ name .. " " .. right })),
    }) do
      known({ noise, line })
      ssh.succeeds(ssh.run(fleet))
    end
    known({ "*,!" .. name .. ",!127.* " .. right })
    ssh.fails(ssh.run(fleet), "HOST_KEY_ERROR", "not known")
  end)

  it("is found among thousands of hashed lines, whatever its type", function()
    local numbers, lines = random.new(), {}
    for i = 1, 2000 do
      local salt, digest =
        hash.base64_encode(numbers:bytes(20)), hash.base64_encode(numbers:bytes(20))
      lines[i] = ("|1|%s|%s %s"):format(salt, digest, other)
    end
    for _, key in ipairs({ keys[1], keys[3] }) do
      lines[1000] = files.read(hashed({ name .. " " .. ssh.public(key) }))
      known(lines)
      ssh.succeeds(ssh.run(fleet))
    end
    lines[1000] = files.read(hashed({ name .. " " .. other }))
    known(lines, "StrictHostKeyChecking accept-new")
    ssh.fails(ssh.run(fleet), "HOST_KEY_ERROR", "has changed", "known_hosts:1000")
  end)

  it("is looked up under HostKeyAlias, and in the files that ssh_config names", function()
    known({}, "HostKeyAlias Shared\nUserKnownHostsFile /nowhere ~/.ssh/%r_hosts")
    files.write(os.getenv("HOME") .. "/.ssh/ops_hosts", "shared " .. right)
    ssh.succeeds(ssh.run(fleet))
  end)

  it("fails once it has changed, before any credential is sent", function()
    files.write(fleet.log_file, "")
    local path = known({ "# first", name .. " " .. other }, "StrictHostKeyChecking no")
    local result = ssh.run(fleet, { password = "wrong" })
    ssh.fails(result, "HOST_KEY_ERROR", "has changed", path .. ":2", "ssh-keygen -f")
    process.wait_until(function()
      return ssh.logged(fleet, "[preauth]") >= 2
    end)
    assert.not_matches("ops[^\n]*preauth", fleet:log())
    ssh.succeeds(ssh.run(fleet, { ["host-key-check"] = false }))
  end)

  it("counts as changed when the host has none of the type that we know", function()
    local p384 = ssh.public(accounts.new_key("ecdsa", "", { "-b", "384" }))
    known({ name .. " " .. p384 }, "StrictHostKeyChecking accept-new")
    ssh.fails(ssh.run(fleet), "HOST_KEY_ERROR", "has changed")
  end)

  it("is refused when revoked", function()
    known({ name .. " " .. right, "@revoked * " .. right })
    ssh.fails(ssh.run(fleet), "HOST_KEY_ERROR", "revoked", "known_hosts:2")
  end)

  it("fails while unknown, with its fingerprint and a command that helps at once", function()
    ssh.home()
    local herd = fleet:herd()
    local fingerprint = process.check({ "ssh-keygen", "-l", "-f", keys[1] }):match("SHA256:%S+")
    local result = herd.run_command("true", "h1", { catch_errors = true })[1]
    process.check(ssh.fails(result, "HOST_KEY_ERROR", fingerprint):match("trust it with: (.*)"))
    ssh.succeeds(ssh.run_on(herd, "h1")[1])
  end)

  it("is not remembered, even within a run, where known_hosts is /dev/null", function()
    known({}, "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nHostKeyAlias same")
    local herd, stranger <close> = fleet:herd(), fleets.start({ trusted = false })
    herd.get_target("h2"):set_config({ "ssh", "port" }, stranger.port)
    ssh.succeeds(herd.run_command("echo in", "h1")[1])
    ssh.succeeds(ssh.run_on(herd, "h2")[1])
  end)

  it("is added under accept-new, in a form that ssh reads", function()
    for _, hashing in ipairs({ "yes", "no" }) do
      local path =
        known({ "old " .. other }, "StrictHostKeyChecking accept-new\nHashKnownHosts " .. hashing)
      ssh.fails(ssh.run(fleet, { ["host-key-check"] = true }), "HOST_KEY_ERROR", "not known")
      assert.is_true(ssh.run_on(fleet:herd(), "fleet").ok)
      ssh.succeeds(ssh.run(fleet))
      assert.equal(4, select(2, files.read(path):gsub("\n", "")))
      assert.equal(hashing == "no", files.read(path):find(name, 1, true) ~= nil)
      assert.matches(right, process.check({ "ssh-keygen", "-F", name, "-f", path }), 1, true)
    end
  end)
end)

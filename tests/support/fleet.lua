---A fleet of real SSH hosts, h1 to hN. They are loopback addresses of one server, and share this
---machine's files. The account `ops` has sudo with the password "ops-secret"; `app` has no rights.
local accounts = require("tests.support.accounts")
local files = require("tests.support.files")
local needs = require("tests.support.needs")
local process = require("tests.support.process")
local relay = require("tests.support.relay")
local uv = require("luv")

local M = {}

local Fleet = {}
Fleet.__index = Fleet

---What older servers offer by default, and OpenSSH 10's does not.
local DIFFIE_HELLMAN = "diffie-hellman-group-exchange-sha256,diffie-hellman-group16-sha512,"
  .. "diffie-hellman-group18-sha512,diffie-hellman-group14-sha256"

local SERVERS = {}

function SERVERS.openssh(fleet, extra)
  -- sshd keeps the first value that it reads, and a Match block lasts to the end of the file.
  local lines, given = {}, "\n" .. table.concat(extra, "\n")
  -- conda-forge's sshd has neither PAM nor GSSAPI.
  local is_systems = given:find("UsePAM yes") or given:find("GSSAPI")
  for _, default in ipairs({
    "Port " .. fleet.server_port,
    "HostKey " .. fleet.host_key,
    "PidFile none",
    "MaxStartups 20000",
    "StrictModes no",
    "Subsystem sftp internal-sftp",
    "KexAlgorithms +" .. DIFFIE_HELLMAN,
    -- All clients have one address, so one spec's failed logins would bar the next spec.
    needs.IS_OPENSSH_10 and not is_systems and "PerSourcePenalties no" or nil,
  }) do
    lines[#lines + 1] = not given:find("\n" .. default:match("%S+ ")) and default or nil
  end
  local config = files.write(fleet.directory .. "/sshd_config", table.concat(lines, "\n") .. given)
  local sshd = needs.program(is_systems and "/usr/sbin/sshd" or "sshd")
  return { sshd, "-D", "-f", config, "-E", fleet.log_file }
end

function SERVERS.dropbear(fleet, extra)
  local key = fleet.directory .. "/dropbear_key"
  process.check({ needs.program("dropbearconvert"), "openssh", "dropbear", fleet.host_key, key })
  return { "dropbear", "-F", "-E", "-r", key, "-p", fleet.server_port, table.unpack(extra) }
end

---Stops listening and drops every connection, as a host that loses power does.
function Fleet:stop()
  if self.server:running() then
    local function kill_tree(pid)
      uv.kill(pid, "sigstop")
      local children = process.run({ "pgrep", "--parent", pid, "sshd|dropbear" }).stdout
      for child in children:gmatch("%d+") do
        kill_tree(tonumber(child))
      end
      uv.kill(pid, "sigkill")
    end
    kill_tree(self.server.pid)
    self.server:wait()
  end
end

Fleet.__close = Fleet.stop

---Starts the server again, with other `config` lines or another `host_key` if they are given.
function Fleet:restart(changes)
  if self.server then
    self:stop()
  end
  changes = changes or {}
  self.config, self.host_key = changes.config or self.config, changes.host_key or self.host_key
  local env = { PATH = "/usr/sbin:/usr/bin:/sbin:/bin" }
  self.server =
    process.start(SERVERS[self.kind](self, self.config), { clean_env = true, env = env })
  process.wait_for_port(self.server_port, self.server)
end

---What the server has logged.
function Fleet:log()
  return files.read(self.log_file) .. self.server:stderr()
end

function Fleet.home(_, account)
  return accounts.home(account or "ops")
end

---Makes a key that `ops` accepts. See `accounts.new_key`.
function Fleet.new_key(_, ...)
  local key = accounts.new_key(...)
  accounts.authorize("ops", key)
  return key
end

---An inventory's data, with the hosts in the group "fleet". `ssh` changes settings; the value
---`fleet.UNSET` leaves one out.
function Fleet:inventory(ssh)
  local settings = { user = "ops", port = self.port, ["private-key"] = self.key }
  for name, value in pairs(ssh or {}) do
    settings[name] = value
    if value == M.UNSET then
      settings[name] = nil
    end
  end
  local targets = {}
  for i, address in ipairs(self.addresses) do
    targets[i] = { name = self.names[i], uri = address }
  end
  return { config = { ssh = settings }, groups = { { name = "fleet", targets = targets } } }
end

---A new project directory with `tree` and this fleet's inventory.yaml.
function Fleet:project(tree, ssh)
  local inventory = require("cjson").encode(self:inventory(ssh)):gsub("\\/", "/")
  local basics = { ["bolt-project.yaml"] = "name: spec\n", ["inventory.yaml"] = inventory }
  return files.write_tree(files.directory(basics), tree or {})
end

---An instance of moonherd on this fleet. `config` is as for `herd.new`.
function Fleet:herd(ssh, config)
  local settings = { inventory = self:inventory(ssh), project = files.scratch() }
  for name, value in pairs(config or {}) do
    settings[name] = value
  end
  return require("moonherd").new(settings)
end

---Runs `command` on a host through OpenSSH's client. See `process.run`.
function Fleet:ssh(name, command, opts)
  return process.run({ "ssh", "-F", self.ssh_config, name, command }, opts)
end

local SSH_CONFIG = [[
Host *
  User ops
  Port %d
  IdentityFile %s
  UserKnownHostsFile %s
]]

local function write_client_files(fleet, trusted)
  local public = files.read(fleet.host_key .. ".pub"):match("%S+ %S+")
  local known, aliases = {}, {}
  for i, address in ipairs(fleet.addresses) do
    known[i] = ("[%s]:%d %s\n"):format(address, fleet.port, public)
    aliases[i] = ("Host %s\n  HostName %s\n"):format(fleet.names[i], address)
  end
  fleet.known_hosts = files.write(fleet.directory .. "/known_hosts", table.concat(known))
  local config = table.concat(aliases)
    .. SSH_CONFIG:format(fleet.port, fleet.key, fleet.known_hosts)
  fleet.ssh_config = files.write(fleet.directory .. "/ssh_config", config)
  if trusted then
    local directory = files.make_directories(os.getenv("HOME") .. "/.ssh")
    files.append(directory .. "/known_hosts", table.concat(known))
  end
end

M.UNSET = {}

---Starts a fleet, or skips the spec where it cannot. It ends with the spec file, or by `stop`.
---
---| Option | |
---|---|---|
---| `hosts` | How many; 3 by default |
---| `server` | "openssh" or "dropbear" |
---| `config` | More sshd_config lines, or Dropbear arguments |
---| `host_key` | A private key's path |
---| `accounts` | More accounts and their login shells: `{ fishy = "fish" }` |
---| `sudoers` | More sudoers lines, in place of an earlier fleet's |
---| `latency` | Milliseconds a round trip. Even 0 puts `fleet.relay` in front of the server |
---| `trusted` | false keeps the hosts out of ~/.ssh/known_hosts |
function M.start(opts)
  opts = opts or {}
  accounts.add("ops", "bash")
  accounts.add("app", "bash")
  for name, shell in pairs(opts.accounts or {}) do
    accounts.add(name, shell)
  end
  accounts.sudoers(opts.sudoers or {})

  local fleet = setmetatable({ user = "ops", password = "ops-secret" }, Fleet)
  fleet.kind, fleet.directory = opts.server or "openssh", files.scratch()
  fleet.key, fleet.host_key = accounts.key("user"), opts.host_key or accounts.key("host")
  fleet.log_file = files.write(fleet.directory .. "/log", "")
  fleet.names, fleet.addresses = {}, {}
  for i = 1, opts.hosts or 3 do
    fleet.names[i] = "h" .. i
    fleet.addresses[i] = ("127.1.%d.%d"):format((i - 1) // 250, (i - 1) % 250 + 1)
  end
  fleet.server_port = process.free_port()
  fleet:restart({ config = opts.config or {} })
  fleet.relay = opts.latency and relay.start(fleet.server_port, opts.latency)
  fleet.port = fleet.relay and fleet.relay.port or fleet.server_port
  write_client_files(fleet, opts.trusted ~= false)
  return fleet
end

return M

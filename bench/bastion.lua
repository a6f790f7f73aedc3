local files = require("tests.support.files")
local fleets = require("tests.support.fleet")
local peers = require("bench.support.peers")

local HOSTS = 100
local bastion

local function logins()
  return select(2, bastion:log():gsub("Accepted publickey", ""))
end

return {
  title = "One command on 100 hosts behind a bastion that is 20 ms away",
  fleet = { hosts = HOSTS },
  goals = { { times = 1, than = "OpenSSH" } },

  contenders = function(bench)
    bastion = fleets.start({ hosts = 1, latency = 20, config = { peers.KEY_EXCHANGE } })
    local config = ("Host gate\n HostName %s\n Port %d\n UserKnownHostsFile %s\n"):format(
      bastion.addresses[1],
      bastion.port,
      bastion.known_hosts
    ) .. "Host * !gate\n ProxyJump gate\n" .. files.read(bench.fleet.ssh_config)
    local path = files.write(os.getenv("HOME") .. "/.ssh/config", config)
    files.write(bench.directory .. "/hosts", table.concat(bench.fleet.names, "\n"))
    -- OpenSSH gets one login too, through a master.
    local openssh = ([[
      { printf 'Host gate\n ControlPath %s/gate\nHost *\n Ciphers aes128-gcm@openssh.com\n'; cat %s; } >config
      ssh -F config -MNf gate
      xargs -a hosts -P %d -I{} ssh -F config {} 'echo "from $SSH_CONNECTION"'
      ssh -F config -O exit gate]]):format(files.scratch(), path, HOSTS)
    return {
      peers.moonherd({ "command", "run", 'echo "from $SSH_CONNECTION"', "--targets", "fleet" }),
      { name = "OpenSSH", command = openssh },
    }
  end,

  before = function()
    files.write(bastion.log_file, "")
  end,

  check = function(bench, run)
    for _, address in ipairs(bench.fleet.addresses) do
      assert(run.stdout:find(" " .. address .. " ", 1, true), "nothing came from " .. address)
    end
    assert(logins() == 1, logins() .. " logins to the bastion")
  end,
}

local files = require("tests.support.files")
local peers = require("bench.support.peers")
local process = require("tests.support.process")

local HOSTS = 20

local destination = files.shared_directory()

-- The hosts share one file system, so each finds a directory of its own as its working directory.
local function own_directories(fleet)
  local config = {}
  for i, address in ipairs(fleet.addresses) do
    local directory = destination .. "/" .. fleet.names[i]
    process.check({ "install", "-d", "-m", "777", directory })
    config[i] = ("Match LocalAddress %s\n  SetEnv HOME=%s"):format(address, directory)
  end
  fleet:restart({ config = { peers.KEY_EXCHANGE, table.unpack(config) } })
end

return {
  title = "Upload one file of 32 MiB to 20 hosts",
  fleet = { hosts = HOSTS },
  goals = { { times = 1, than = "scp" }, { loop_share = 0.35 } },
  contenders = function(bench)
    own_directories(bench.fleet)
    process.check({ "sh", "-c", "head -c 32M /dev/urandom >payload" }, { cwd = bench.directory })
    files.write(bench.directory .. "/hosts", table.concat(bench.fleet.names, "\n"))
    local scp = ("xargs -a hosts -P %d -I{} scp payload {}:%s/{}/"):format(HOSTS, destination)
    return {
      peers.moonherd({ "file", "upload", "./payload", "~/payload", "-t", "fleet" }),
      { name = "scp", command = scp },
    }
  end,
  before = function()
    process.check({ "find", destination, "-type", "f", "-delete" })
  end,
  check = function(bench)
    for _, name in ipairs(bench.fleet.names) do
      local copy = ("%s/%s/payload"):format(destination, name)
      process.check({ "cmp", bench.directory .. "/payload", copy })
    end
  end,
}

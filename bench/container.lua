local containers = require("tests.transport.hosts.containers")
local files = require("tests.support.files")
local peers = require("bench.support.peers")

local COUNT = 20
local shared

return {
  title = "20 commands in a Podman container",
  contenders = function()
    shared = files.shared_directory()
    containers.podman().run("box", { shared = shared })
    local command = ("echo $n >>%s/log"):format(shared)
    local plan =
      'for n = 1, %d do herd.run_command(%q, "podman://box", { env_vars = { n = n } }) end'
    local loop = "for n in $(seq %d); do podman exec -e n=$n box sh -c '%s'; done"
    return {
      peers.plan(plan:format(COUNT, command)),
      { name = "podman exec", command = { "sh", "-ec", loop:format(COUNT, command) } },
    }
  end,
  before = function()
    files.write(shared .. "/log", "")
  end,
  check = function()
    assert(
      select(2, files.read(shared .. "/log"):gsub("%d+\n", "")) == COUNT,
      "a command is missing"
    )
  end,
  goals = { { times = 5, than = "podman exec" } },
}

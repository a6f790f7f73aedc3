local files = require("tests.support.files")
local peers = require("bench.support.peers")

local mark = files.directory() .. "/mark"
local command = "true >" .. mark

return {
  title = "One command on localhost",
  goals = { { under = 0.03 } },
  contenders = function()
    local arguments = { "command", "run", command, "-t", "localhost" }
    local ansible = { "ansible", "localhost", "-m", "raw", "-a", command }
    return {
      peers.moonherd(arguments),
      peers.bolt(arguments),
      { name = "Ansible raw", needs = "ansible", command = ansible },
    }
  end,
  before = function()
    os.remove(mark)
  end,
  check = function()
    assert(files.exists(mark), "the command did not run")
  end,
}

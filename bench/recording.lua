local files = require("tests.support.files")
local peers = require("bench.support.peers")

local directory = files.directory()
local mark = directory .. "/mark"
local OUTPUTS = { "events", "otlp", "report" }

---The headline workload, bare and with all that a run can record.
local everything = require("bench.support.commands")({
  title = "20 commands in lock step on 10 hosts, with history, events, trace, statistics and report",
  hosts = 10,
  latency = 20,
  steps = 20,
  goals = { { times = 1 / 1.05, than = "recording nothing" } },
})
local usual = everything.contenders
function everything.contenders(bench)
  local command = usual(bench)[1].command
  local all, bare = { table.unpack(command) }, { table.unpack(command) }
  for _, name in ipairs(OUTPUTS) do
    table.insert(all, ("--%s=%s/%s"):format(name, directory, name))
  end
  table.insert(all, "--stats")
  table.insert(bare, "--no-save-history")
  return { { name = "moonherd", command = all }, { name = "recording nothing", command = bare } }
end

local history = {
  title = "One command on localhost, with and without history",
  goals = { { adds = 0.005, than = "no history" } },
  contenders = function()
    local arguments = { "command", "run", "true >" .. mark, "-t", "localhost" }
    local without = { "--no-save-history", table.unpack(arguments) }
    return { peers.moonherd(arguments), peers.moonherd(without, "no history") }
  end,
  before = function()
    os.remove(mark)
  end,
  check = function(bench, run, contender)
    assert(files.exists(mark), "the command did not run")
    assert(not run.stderr:find("history"), run.stderr)
    local stored = files.exists(bench.directory .. "/.moonherd/store.db.history")
    assert(stored or contender.name ~= "moonherd", "no history was written")
  end,
}

return { everything, history }

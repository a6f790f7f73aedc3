---The workloads that upload `payload`, a file or a tree, to one host.
local files = require("tests.support.files")
local peers = require("bench.support.peers")
local process = require("tests.support.process")

---`shape` has `title`, `latency`, `goals`, `make` (sh text that makes the payload), and `others`:
---pairs of a name and sh text that uploads to $DESTINATION.
return function(shape)
  local destination = files.shared_directory()
  return {
    title = shape.title,
    goals = shape.goals,
    fleet = { hosts = 1, latency = shape.latency },
    contenders = function(bench)
      process.check({ "sh", "-ec", shape.make }, { cwd = bench.directory })
      local arguments = { "file", "upload", "./payload", destination .. "/payload", "-t", "h1" }
      local contenders = { peers.moonherd(arguments) }
      for i, other in ipairs(shape.others) do
        contenders[i + 1] =
          { name = other[1], command = other[2], env = { DESTINATION = destination } }
      end
      contenders[#contenders + 1] = peers.asyncssh(bench, { "upload", "payload", destination })
      return contenders
    end,
    before = function()
      process.check({ "rm", "-rf", destination .. "/payload" })
    end,
    check = function(bench)
      process.check({ "diff", "-rq", bench.directory .. "/payload", destination .. "/payload" })
    end,
  }
end

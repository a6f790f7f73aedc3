local files = require("tests.support.files")
local peers = require("bench.support.peers")

local PLAN = [[
local lines = {}
for i, result in ipairs(herd.run_command("echo $SSH_CONNECTION", "fleet", { raw = true })) do
  lines[i] = result.stdout
end
io.write(table.concat(lines))]]

---`shape` has `title`, `hosts`, `kex`, `key` (arguments of `Fleet:new_key`) and `loop_share`.
local function workload(shape)
  return {
    title = shape.title,
    fleet = { hosts = shape.hosts },
    goals = { { loop_share = shape.loop_share } },
    contenders = function(bench)
      local fleet = bench.fleet
      local key = fleet:new_key(shape.key)
      local kex = "KexAlgorithms " .. shape.kex
      fleet:restart({ config = { kex } })
      files.append(os.getenv("HOME") .. "/.ssh/config", kex .. "\n")
      bench.directory = fleet:project(nil, { ["private-key"] = key, ["connect-timeout"] = 60 })
      local ssh = "printf '%%s\\n' %s | xargs -P 100 -I{} ssh -i %s {} 'echo $SSH_CONNECTION'"
      return {
        peers.plan(PLAN),
        { name = "OpenSSH", command = ssh:format(table.concat(fleet.names, " "), key) },
      }
    end,
    check = function(bench, run)
      for _, address in ipairs(bench.fleet.addresses) do
        assert(run.stdout:find(" " .. address .. " ", 1, true), address .. " did not answer")
      end
    end,
  }
end

return {
  workload({
    title = "Log in to 200 hosts, with Curve25519 and an Ed25519 key",
    hosts = 200,
    kex = "curve25519-sha256",
    key = "ed25519",
    loop_share = 0.6,
  }),
  workload({
    title = "Log in to 50 hosts, with a Diffie-Hellman group of 4096 bits and an RSA key",
    hosts = 50,
    kex = "diffie-hellman-group16-sha512",
    key = "rsa",
    loop_share = 0.1,
  }),
}

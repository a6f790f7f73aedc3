local Project = require("tests.cli.project")
local postgres = require("tests.support.postgres")

local SHARDS, HOSTS = 3, 12

-- Hosts with an odd number fail until the file `mended` exists. Each success is noted.
local ROLLOUT = [[
herd.play({ targets = params.targets, gather_facts = "never", tasks = { function(target)
  local is_odd = target.name:match("%d+") % 2 == 1
  target:run_command((is_odd and "test -e mended && " or "") .. "echo " .. target.name .. " >>done")
end } })]]

describe("shards that share a project and a PostgreSQL store #plain", function()
  local project

  local function on_every_shard(...)
    local started, statuses = {}, {}
    for k = 1, SHARDS do
      started[k] = project:start({ "plan", "run", "roll.lua", "--shard", k .. "/" .. SHARDS, ... })
    end
    for k, shard in ipairs(started) do
      statuses[k] = shard:wait().status
    end
    return statuses
  end

  local function done()
    local numbers = {}
    for number in project:read("done"):gmatch("%d+") do
      numbers[#numbers + 1] = tonumber(number)
    end
    table.sort(numbers)
    project:write("done", "")
    return table.concat(numbers, " ")
  end

  before_each(function()
    project = Project.new({
      ["bolt-project.yaml"] = ("store: %q\n"):format(postgres.url()),
      ["inventory.yaml"] = ("config: { transport: local }\ntargets: ['n[1:%d]']"):format(HOSTS),
      ["roll.lua"] = Project.plan(ROLLOUT),
    })
    on_every_shard("-t", "all")
    assert.equal("2 4 6 8 10 12", done())
    project:write("mended", "")
  end)

  it("each retry their own failures", function()
    local refused = project:run({ "plan", "run", "roll.lua", "--rerun", "failure" })
    assert.matches("split into shards", refused.stderr)
    assert.same({ 0, 0, 0 }, on_every_shard("--rerun", "failure"))
    assert.equal("1 3 5 7 9 11", done())

    project:run({ "command", "run", "false", "-t", "n1,n2" })
    assert.same({ 0, 0, 0 }, on_every_shard("--rerun", "failure"))
    assert.equal("1 2", done())
  end)

  it("are runs of one history, which any controller can retry", function()
    assert.same({ 1, 1, 1 }, on_every_shard("--rerun", "failure", "--from-run", "last"))
    assert.equal("", done())
    local runs, hosts = project:json({ "runs", "list" }).runs, 0
    for _, run in ipairs(runs) do
      hosts = hosts + run.counts.success + run.counts.failure
      project:run({ "plan", "run", "roll.lua", "--rerun", "failure", "--from-run", run.id })
    end
    assert.same({ SHARDS, HOSTS, "1 3 5 7 9 11" }, { #runs, hosts, done() })
  end)
end)

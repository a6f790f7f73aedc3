local files = require("tests.support.files")
local fleets = require("tests.support.fleet")
local moonherd = require("moonherd")
local process = require("tests.support.process")
local uv = require("luv")

local function footprint()
  collectgarbage()
  collectgarbage()
  return {
    lua = collectgarbage("count"),
    descriptors = #files.list("/proc/self/fd"),
    resident = uv.resident_set_memory(),
  }
end

---Runs `count` actions, with the futures, timeouts and plans that usually surround them.
local function churn(herd, count)
  local targets = herd.get_targets("fleet")
  local plan = herd.plan({
    run = function()
      herd.parallelize(targets, function(target)
        herd.timeout(600, function()
          herd
            .background(function()
              target:run_command({ "true" }, { timeout = 600 })
            end)
            :wait()
        end)
      end)
    end,
  })
  for _ = 1, count // #targets do
    herd.run_plan(plan)
  end
end

describe("at scale #plain", function()
  local function stays_flat(count)
    local herd <close> = fleets.start({ hosts = 4 }):herd()
    churn(herd, 200)
    local before = footprint()
    churn(herd, count)
    local after = footprint()
    assert.equal(before.descriptors, after.descriptors)
    assert.is_true(
      after.lua - before.lua < 32,
      ("Lua grew by %d KB"):format((after.lua - before.lua) // 1)
    )
    assert.is_true(after.resident - before.resident < 2 << 20)
  end

  it("1,000 actions leave memory and descriptors flat", function()
    stays_flat(1000)
  end)

  it("100,000 actions do too #long", function()
    stays_flat(100000)
  end)

  local function under_limit(hosts, limit)
    local fleet = fleets.start({ hosts = hosts })
    local command = ("ulimit -n %d; exec %s/bin/moonherd command run true -t fleet --format json"):format(
      limit,
      files.build
    )
    local run = process.run(
      command,
      { cwd = fleet:project(nil, { ["connect-timeout"] = 120 }), timeout = 1200 }
    )
    assert.equal(0, run.status, run.stdout:match('"status":"failure"[^\n]*') or run.stderr)
    assert.equal(hosts, #moonherd.json.decode(run.stdout).items)
  end

  it("60 hosts are served under a limit of 64 open files", function()
    under_limit(60, 64)
  end)

  it("300 hosts are too #long", function()
    under_limit(300, 64)
  end)

  it("10,000 hosts are served under a limit of 1,024 open files #long", function()
    under_limit(10000, 1024)
  end)

  it("each host of a play moves files and trees under a low limit too", function()
    local content = ("x"):rep(70000)
    local directory = files.directory({ ["tree/deep/large"] = content })
    files.write(
      directory .. "/plan.lua",
      [[local herd = require("moonherd")
      herd.play({ targets = "local://h[1:60]", gather_facts = "never", tasks = {
        function(host) host:upload_file("tree", os.getenv("PWD") .. "/" .. host.host) end,
        function(host) host:upload_file("tree/deep/large", os.getenv("PWD") .. "/" .. host.host) end,
      } })
      herd.download_file(os.getenv("PWD") .. "/h60", os.getenv("PWD") .. "/back", "fleet")]]
    )
    local command = "chmod -R a+rX .; ulimit -n 64; %s/bin/moonherd plan run plan.lua --project %s"
    local project = fleets.start({ hosts = 30 }):project()
    process.check(command:format(files.build, project), { cwd = directory })
    assert.equal(content, files.read(directory .. "/back/h30/h60/large"))
    assert.equal(content, files.read(directory .. "/back/h1/h60/deep/large"))
  end)

  it("uploads of many different files raise the limit", function()
    local directory = files.directory({
      ["plan.lua"] = [[local held = {}
      for i = 1, 100 do
        require("moonherd.base.files").write("f" .. i, ("x"):rep(70000))
        held[i] = require("moonherd.executor.actions.transfer.payload").of_path("f" .. i)
      end
      print(#held)]],
    })
    assert.equal("100\n", process.check("ulimit -Sn 64; lua5.4 plan.lua", { cwd = directory }))
  end)

  it("a result that is too large for memory is streamed into the JSON document", function()
    -- Each byte is written as \u0000, in both stdout and merged_output: 720 MB in all.
    local command = "set -o pipefail; ulimit -v 700000; %s/bin/moonherd command run"
      .. " 'head -c 60000000 /dev/zero' -t localhost --format json | tail -c +720000000"
    local run = process.run(
      { "bash", "-c", command:format(files.build) },
      { cwd = files.directory() }
    )
    assert.equal(0, run.status, run.stderr)
    assert.matches('u0000","exit_code":0}}%s*%],%s*"target_count": 1,', run.stdout)
  end)

  it("actions share a script or a tree only while it is the same", function()
    local herd <close> = moonherd.new({ inventory = {} })
    local payloads = require("moonherd.executor.actions.transfer.payload")
    local stage = require("moonherd.executor.source").stage
    local directory = files.directory({ a = "one" })
    local first = stage(directory .. "/a", "a")
    assert.equal(first, stage(directory .. "/a", "a"))
    local packed = herd.parallelize({ 1, 2, 3 }, function()
      return payloads.of_path(directory)
    end)
    assert.equal(packed[2], packed[3])

    files.write(directory .. "/a", "changed")
    assert.equal("changed", stage(directory .. "/a", "a").content)
    assert.matches("changed", payloads.of_path(directory).input)
  end)

  it("a host that floods or hangs does not hold up the others", function()
    local herd <close> = fleets.start({ hosts = 3 }):herd()
    local flooding
    local others = herd.background(function()
      herd.parallelize({ "h1", "h2" }, function(name)
        herd.run_command(name == "h1" and "yes" or "sleep 600", name, {
          capture = false,
          on_output = function()
            flooding = true
          end,
        })
      end)
    end)
    while not flooding do
      herd.sleep(0.01)
    end
    for i = 1, 20 do
      assert.equal(tostring(i), herd.run_command({ "echo", i }, "h3")[1].text)
    end
    assert.equal("running", others.state)
  end)

  it("100,000 fibers run at once", function()
    local herd <close>, turns = moonherd.new({}), 0
    for _ = 1, 100000 do
      herd.background(function()
        herd.sleep(0)
        turns = turns + 1
      end)
    end
    herd.wait()
    assert.equal(100000, turns)
  end)
end)

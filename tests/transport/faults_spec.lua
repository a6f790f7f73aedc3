-- Whatever the network does, and wherever a cancellation lands: one truthful Result, no hang, and
-- nothing left on either side.
local files = require("tests.support.files")
local fleets = require("tests.support.fleet")
local process = require("tests.support.process")
local random = require("tests.support.random")
local scheduler = require("moonherd.fiber.scheduler")
local uv = require("luv")

local CONTENT = random.new():bytes(700000)

describe("under faults", function()
  local fleet, source, script
  local trials = 0

  ---A login, a script under sudo, an upload and a download. Gives the Results that there were.
  local function work(herd, place, results)
    local opts = { catch_errors = true, run_as = "root" }
    results[1] = herd.run_script(
      script,
      "h1",
      { arguments = { place.log }, catch_errors = true, run_as = "root" }
    )[1]
    results[2] = herd.upload_file(source, place.file, "h1", opts)[1]
    results[3] = herd.download_file(source, files.scratch(), "h1", opts)[1]
  end

  local function open_descriptors()
    return #files.list("/proc/self/fd")
  end

  ---Runs `disturb` around the work, and checks what the Results say against what happened.
  local function trial(disturb, patience)
    local tmpdir, directory = files.shared_directory(), files.shared_directory()
    local place = {
      log = files.write(files.shared_directory() .. "/log", ""),
      file = files.write(directory .. "/file", "old"),
    }
    local herd = fleet:herd({
      ["sudo-password"] = fleet.password,
      tmpdir = tmpdir,
      ["connect-timeout"] = patience or 20,
    })
    local results = {}
    -- Beside another session, ours is lent to workers.
    trials = trials + 1
    local _ <close> = trials % 4 > 1 and require("moonherd.core.ssh").session() or nil
    disturb(herd, function()
      work(herd, place, results)
    end)
    fleet.relay:heal()
    herd.close()
    process.wait_until(function()
      uv.run("nowait")
      return fleet.relay:counts().open == 0
        and process.run({ "pgrep", "-f", "moonherd /bin/bas[h]$" }).stdout == ""
    end, "the target's processes to end")

    local log, file = files.read(place.log), files.read(place.file)
    assert.is_true(log == "" or log == "ran\n", "the script ran twice")
    assert.is_true(file == "old" or file == CONTENT, "half a file")
    if results[1] and results[1].ok then
      assert.same({ "ran\n", "done\n" }, { log, results[1].stdout })
    elseif results[1] and results[1].error.kind:find("^puppetlabs") then
      assert.equal("", log, "it ran, yet its Result says: " .. results[1].error.msg)
    end
    assert.is_true(file == CONTENT or not (results[2] and results[2].ok))
    assert.is_true(not (results[3] and results[3].ok) or files.read(results[3].path) == CONTENT)
    assert.same({}, files.list(tmpdir))
    assert.same({ "file" }, files.list(directory))
    return results
  end

  ---Offsets in each direction: through the handshake, the login and the exec, and on to the close.
  local function offsets(count)
    fleet.relay:reset()
    trial(function(_, run)
      run()
    end)
    local totals, r, list = fleet.relay:counts(), random.new(), {}
    for i = 1, count do
      local direction = i % 2 == 0 and "up" or "down"
      local early = i <= count * 3 // 4
      local at = early and 8000 * i // count + r:integer(0, 50)
        or r:pick({ r:integer(8000, totals[direction]), totals[direction] - r:integer(0, 300) })
      list[i] = { direction, at }
    end
    return list
  end

  local function cut(count)
    for _, fault in ipairs(offsets(count)) do
      local results = trial(function(herd, run)
        fleet.relay:cut(table.unpack(fault))
        herd.subscribe("node_result", function()
          fleet.relay:heal()
          fleet.relay:cut(table.unpack(fault))
        end)
        run()
      end, 1) -- A host that drops us before the login is tried again until then.
      assert.equal(3, #results)
    end
  end

  local function stall(count)
    for _, fault in ipairs(offsets(count)) do
      trial(function(herd, run)
        fleet.relay:stall(table.unpack(fault))
        local future = herd.background(run)
        herd.sleep(0.3)
        future:cancel()
        herd.sleep(0.05)
        fleet.relay:heal()
        pcall(future.wait, future)
      end)
    end
  end

  local function cancel_at_waits(stride)
    local suspend, reached = scheduler.suspend, true
    finally(function()
      scheduler.suspend = suspend
    end)
    for wait = 1, math.maxinteger, stride do
      if not reached then
        break
      end
      trial(function(herd, run)
        local future, waits = herd.background(run), 0
        function scheduler.suspend(...)
          waits = waits + 1
          if waits == wait then
            require("moonherd.fiber").after(0, function()
              future:cancel()
            end)
          end
          return suspend(...)
        end
        pcall(future.wait, future)
        scheduler.suspend, reached = suspend, waits >= wait
      end)
    end
  end

  setup(function()
    fleet = fleets.start({ hosts = 1, latency = 2 })
    source = files.write(files.directory() .. "/source", CONTENT)
    script = files.write(files.scratch() .. "/job", '#!/bin/sh\necho ran >>"$1"; echo done')
  end)

  it("survives a connection that is cut", function()
    cut(8)
  end)

  it("survives a cancellation while the connection stalls", function()
    stall(4)
  end)

  it("works over a connection that trickles", function()
    local herd <close> = fleet:herd({ ["connect-timeout"] = 60 })
    finally(function()
      fleet.relay:heal()
    end)
    fleet.relay:trickle("up", 0)
    fleet.relay:trickle("down", 0)
    assert.equal("slowly", herd.run_command("cat", "h1", { stdin = "slowly" })[1].stdout)
  end)

  it("survives a cancellation at some waits, and leaks no descriptor", function()
    cancel_at_waits(7)
    local before = open_descriptors()
    cancel_at_waits(11)
    collectgarbage()
    assert.equal(before, open_descriptors())
  end)

  it("survives all of these at many more places #long", function()
    cut(200)
    stall(60)
    cancel_at_waits(1)
  end)
end)

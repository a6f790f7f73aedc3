local herd = require("moonherd")
local process = require("tests.support.process")
local uv = require("luv")

local function in_fiber(fn)
  return herd.background(fn):wait()
end

describe("the scheduler", function()
  after_each(herd.close)

  it("passes waits outward through nested herd.coroutines", function()
    local values = in_fiber(function()
      local inner = herd.coroutine.wrap(function()
        for i = 1, 3 do
          herd.sleep(0.001)
          herd.coroutine.yield(i)
        end
      end)
      local seen = {}
      for value in
        herd.coroutine.wrap(function()
          for i in inner do
            herd.coroutine.yield(i * 10)
          end
        end)
      do
        seen[#seen + 1] = value
      end
      return seen
    end)
    assert.same({ 10, 20, 30 }, values)
  end)

  it("lets no other fiber resume a coroutine that is waiting", function()
    local thread = herd.coroutine.create(herd.sleep)
    local values = herd.parallelize({ 1, 2 }, function()
      return (herd.coroutine.resume(thread, 0.001))
    end)
    assert.same({ true, false }, values)
  end)

  it("says what to do where a wait cannot yield", function()
    local function sleep()
      herd.sleep(0.001)
    end
    assert.error_matches(function()
      in_fiber(coroutine.wrap(sleep))
    end, "herd%.coroutine")
    assert.error_matches(function()
      in_fiber(function()
        table.sort({ 1, 2 }, sleep)
      end)
    end, "table%.sort")

    local timer, complaint = uv.new_timer(), nil
    timer:start(0, 0, function()
      complaint = select(2, pcall(sleep))
      timer:close()
    end)
    repeat
      sleep()
    until complaint
    assert.matches("herd%.background", complaint.msg)
  end)

  it("serves timers while fibers stay busy", function()
    local woke = herd.background(function()
      herd.sleep(0.005)
    end)
    repeat
      herd.sleep(0)
    until woke.state ~= "running"
    assert.equal("done", woke.state)
  end)

  it("works inside a program that runs the loop itself, and lets that loop end", function()
    local run = process.lua([[
      local herd, uv = require("moonherd"), require("luv")
      local timer = uv.new_timer()
      timer:start(1, 0, function()
        timer:close()
        herd.background(function()
          herd.sleep(0.001)
          print(herd.run_command("echo from a fiber", "localhost")[1].text)
        end)
      end)
      uv.run()
      print("the loop ended")
    ]])
    assert.same({ status = 0, stdout = "from a fiber\nthe loop ended\n", stderr = "" }, run)
  end)

  it("does not turn the loop while it is idle", function()
    local turns, check = 0, uv.new_check()
    check:start(function()
      turns = turns + 1
    end)
    herd.sleep(0.2)
    check:close()
    assert.is_true(turns < 5)
  end)

  describe("run_in_thread", function()
    it("copies plain data both ways", function()
      local data = { n = math.maxinteger, f = 0.5, list = { "a\0b", false }, null = herd.null }
      local back, extra = herd
        .run_in_thread(function(value)
          return value, _G.describe == nil
        end, data)
        :wait()
      assert.same(data, back)
      assert.is_true(extra)
    end)

    it("refuses an upvalue by name, and what is not plain data", function()
      local secret_sauce = 1
      assert.error_matches(function()
        herd.run_in_thread(function()
          return secret_sauce
        end)
      end, "'secret_sauce'")
      for _, value in ipairs({ print, herd.sensitive("x") }) do
        assert.error_matches(function()
          herd.run_in_thread(function() end, value)
        end, "only plain data")
      end
    end)

    it("raises the function's error with its line", function()
      local future = herd.run_in_thread(function()
        error("in the worker")
      end)
      assert.error_matches(function()
        future:wait()
      end, "scheduler_spec%.lua:%d+: in the worker")
    end)

    it("stops an endless function when cancelled, so that the program can end", function()
      local run = process.lua([[
        for _, way in ipairs({ "plain", "create", "wrap" }) do
          local future = require("moonherd").run_in_thread(function(how)
            local function spin() while true do pcall(function() while true do end end) end end
            if how == "create" then coroutine.resume(coroutine.create(spin)) end
            if how == "wrap" then coroutine.wrap(function() coroutine.wrap(spin)() end)() end
            spin()
          end, way)
          print(select(2, pcall(future.wait, future, { timeout = 0.05 })).kind)
        end
      ]])
      local stdout = ("bolt/future-timeout-error\n"):rep(3)
      assert.same({ status = 0, stdout = stdout, stderr = "" }, run)
    end)
  end)
end)

local fiber = require("moonherd.fiber")
local herd = require("moonherd")
local random = require("tests.support.random")
local timers = require("moonherd.fiber.timers")

local function timed_out(seconds, fn)
  local ok, err = pcall(herd.timeout, seconds, fn)
  assert.is_false(ok)
  assert.equal("moonherd/timeout", err.kind)
  return err
end

describe("cancellation", function()
  local trace

  local function note(what)
    trace[#trace + 1] = ("%s@%g"):format(what, herd.now())
  end

  local function slow_note(what)
    return function()
      herd.sleep(1)
      note(what)
    end
  end

  before_each(function()
    trace = {}
    timers.use_virtual_clock(true)
  end)

  after_each(herd.close)

  it("leaves work alone that ends in time", function()
    assert.equal(
      "x",
      herd.timeout(2, function()
        herd.sleep(1)
        return "x"
      end)
    )
  end)

  it("is not swallowed by pcall, catch_errors or retry", function()
    timed_out(1, function()
      pcall(herd.sleep, 10)
      note("after pcall")
      herd.retry(function()
        herd.catch_errors(slow_note("caught"))
        note("after catch_errors")
      end)
    end)
    assert.same({ "after pcall@1" }, trace)
  end)

  it("ends a loop that swallows it for ever, and still cleans up", function()
    timed_out(1, function()
      herd.defer(slow_note("deferred"))
      while true do
        pcall(herd.sleep, 10)
      end
    end)
    assert.same({ "deferred@2" }, trace)
  end)

  it("reaches children, and the timeout that expired is the one that raises", function()
    local child
    local err = timed_out(2, function()
      child = herd.background(function()
        herd.sleep(100)
      end)
      herd.catch_errors(function()
        herd.timeout(50, function()
          herd.sleep(100)
        end)
      end)
      note("went on")
    end)
    assert.equal(2, err.details.timeout)
    assert.is_false(pcall(child.wait, child))
    assert.same({}, trace)
    assert.equal(2, herd.now())
  end)

  it("never starts a future that was cancelled first", function()
    local future = herd.background(slow_note("ran"))
    future:cancel()
    assert.error_matches(function()
      future:wait()
    end, "cancelled")
    assert.equal(0, herd.now())
  end)

  it("is held off by a shield, and raised after it", function()
    timed_out(0.5, function()
      herd.shield(slow_note("shielded"))
      slow_note("after")()
    end)
    assert.same({ "shielded@1" }, trace)
  end)

  it("gets through a shield after a bounded time", function()
    timed_out(1, function()
      herd.shield(function()
        herd.sleep(1000)
      end, { timeout = 5 })
    end)
    assert.equal(6, herd.now())
  end)

  it("runs deferred work newest first, and a <close> one with its block", function()
    timed_out(3, function()
      herd.defer(slow_note("first"))
      herd.defer(slow_note("second"))
      do
        local _ <close> = herd.defer(slow_note("block"))
      end
      herd.sleep(100)
    end)
    assert.same({ "block@1", "second@4", "first@5" }, trace)
  end)

  it("runs all deferred work although one fails, and reports it", function()
    local future = herd.background(function()
      herd.defer(slow_note("still"))
      herd.defer(function()
        herd.fail_plan("cleanup broke")
      end)
    end)
    assert.error_matches(function()
      future:wait()
    end, "cleanup broke")
    assert.same({ "still@1" }, trace)
  end)

  it("never loses a slot of a limit", function()
    random.check(200, function(r)
      local limit, inside, peak = fiber.limit(2), 0, 0
      herd.parallelize({ 1, 2, 3, 4, 5, 6 }, function()
        fiber.within(r:integer(0, 4), function()
          local _ <close> = limit:acquire()
          inside = inside + 1
          peak = math.max(peak, inside)
          pcall(herd.sleep, r:integer(0, 3))
          inside = inside - 1
        end)
      end)
      assert.is_true(peak <= 2)
      assert.equal(2, limit.free)
    end)
  end)

  it("fires timers in order, whichever are withdrawn", function()
    random.check(100, function(r)
      local fired, expected, made = {}, {}, {}
      for i = 1, 40 do
        local due = r:integer(1, 20)
        made[i] = timers.after(due, function()
          fired[#fired + 1] = due * 100 + i
        end)
        made[i].key = due * 100 + i
      end
      for _, timer in ipairs(r:shuffle(made)) do
        if r:chance(0.4) then
          timer:close()
        else
          expected[#expected + 1] = timer.key
        end
      end
      herd.sleep(21)
      table.sort(expected)
      assert.same(expected, fired)
    end)
  end)
end)

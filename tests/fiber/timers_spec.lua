local fiber = require("moonherd.fiber")
local herd = require("moonherd")
local timers = require("moonherd.fiber.timers")
local uv = require("luv")

describe("while the loop stands still", function()
  local hrtime, skipped = uv.hrtime, 0

  local function stand_still(seconds)
    skipped = skipped + seconds * 1e9
    timers.use_virtual_clock(false) -- Sets the alarm anew.
  end

  ---Gives the timers a look at the clock.
  local function turn()
    fiber.sleep(0.001)
    fiber.sleep(0.001)
  end

  local function in_fiber(fn)
    return herd.background(fn):wait()
  end

  before_each(function()
    uv.hrtime = function()
      return hrtime() + skipped
    end
  end)

  after_each(function()
    uv.hrtime = hrtime
  end)

  local function stall()
    stand_still(1000)
    turn()
  end

  it("the time to answer does not run, and the clock does", function()
    in_fiber(function()
      assert.is_true(fiber.within(100, stall))
      assert.is_false(fiber.within_clock(100, stall))
    end)
  end)

  it("it does not at the top level either, where only lateness tells", function()
    assert.is_true(fiber.within(100, stall))
  end)

  it("nothing is owed for what came before a limit began", function()
    in_fiber(function()
      stand_still(1000)
      local timer <close> = fiber.allow(100, error)
      turn()
      assert.is_true(timer:left() <= 100)
    end)
  end)

  it("a limit still ends if that happens at every turn", function()
    in_fiber(function()
      assert.is_false(fiber.within(2, function()
        for _ = 1, 10 do
          stall()
        end
      end))
    end)
  end)
end)

local Events = require("moonherd.base.events")

describe("events", function()
  local events, seen

  local function record(event)
    seen[#seen + 1] = event.message or event.type
  end

  before_each(function()
    events, seen = Events.new(function() end), {}
  end)

  it("go to subscribers by type, until they unsubscribe from it", function()
    events:subscribe(record, { "a", "b" })
    for _, unsubscribe in ipairs({ {}, { "a" }, false }) do
      events:unsubscribe(record, unsubscribe or nil)
      for _, kind in ipairs({ "a", "b", "c" }) do
        events:publish({ type = kind })
      end
    end
    assert.same({ "a", "b", "b" }, seen)
  end)

  it("keep one of our subscribers that raises, and remember that something is lost", function()
    events:subscribe(function(event)
      if event.type ~= "log" then
        error("broken", 0)
      end
    end)
    events:subscribe(record)
    events:publish({ type = "a" })
    events:publish({ type = "b" })
    assert.equal("'a' could not be shown or written: broken", events.failure)
    assert.same({ events.failure, "a", "b" }, seen)
  end)

  it("drop a plan's subscriber that raises, with a warning, and reach the rest", function()
    events:subscribe_dispensable(function()
      error("broken", 0)
    end)
    events:subscribe(record)
    events:publish({ type = "a" })
    events:publish({ type = "b" })
    assert.same({ "A subscriber failed on 'a' and was dropped: broken", "a", "b" }, seen)
    assert.is_nil(events.failure)
  end)
end)

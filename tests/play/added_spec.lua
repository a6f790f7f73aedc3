local files = require("tests.support.files")
local harness = require("tests.play.harness")
local std = require("moonherd.stdlib")

describe("added steps", function()
  local t

  before_each(function()
    t = harness.new("abc")
  end)

  after_each(function()
    t.herd.close()
  end)

  ---A step that adds what `steps_for` gives for the host's name.
  local function adder(steps_for)
    return function(target, ctx)
      ctx:add(steps_for(target.name))
    end
  end

  it(
    "run a role's handlers at the next flush, before the play's, on the host that added it",
    function()
      local role = {
        name = "app",
        tasks = { t.step("1*a", { notify = "h" }) },
        handlers = { t.step("h*a", { notify = "p", listen = "all" }) },
      }
      local add = adder(function(name)
        return { name == "a" and { role = role } }
      end)
      t.play({
        tasks = { add, t.step("2*b", { notify = "all" }) },
        post_tasks = t.steps("3"),
        handlers = { t.step("p", { listen = "all" }) },
      })
      assert.same({ a = "1* 2 h* p 3", b = "2* p 3", c = "2 3" }, t.traces)
    end
  )

  it("run a role's handler once, though each host builds the role anew", function()
    local add = adder(function()
      local tasks = { t.step("1*ab", { notify = "h" }) }
      return { { role = { name = "app", tasks = tasks, handlers = t.steps("h") } } }
    end)
    t.play({ tasks = { add }, strategy = "free" })
    assert.same({ a = "1* h", b = "1* h", c = "1" }, t.traces)
  end)

  it("run once when every host has come that far, and share the outcome", function()
    local add = adder(function(name)
      return { name == "c" and t.step("0"), t.step("1"), t.step("m!a", { run_once = true }) }
    end)
    t.play({ tasks = { add, t.step("2") } })
    assert.equal("a1 b1 c0 c1 am", table.concat(t.order, " "))
    assert.same({ "failed", "failed" }, { t.recap.hosts.b.status, t.recap.hosts.c.status })
  end)

  it("run each of several run_once steps once, whichever hosts add it", function()
    local add = adder(function(name)
      return { name ~= "a" and t.step("x", { run_once = true }), t.step("y", { run_once = true }) }
    end)
    t.play({ tasks = { add } })
    assert.equal("ay bx", table.concat(t.order, " "))
  end)

  it("share a throttle", function()
    local running = 0
    local most = 0
    local function work()
      running = running + 1
      most = math.max(most, running)
      t.herd.sleep(0.001)
      running = running - 1
    end
    local add = adder(function()
      return { { work, throttle = 1 } }
    end)
    t.play({ tasks = { add } })
    assert.equal(1, most)
  end)
end)

describe("a flush", function()
  it("fails a notified host if its condition raises, and the handler stays owed", function()
    local t = harness.new("ab")
    local function broken()
      error("no such fact")
    end
    local handlers = t.steps("h")
    local flush = { t.herd.flush_handlers, when = broken }
    t.play({ tasks = { t.step("1*a", { notify = "h" }), flush, t.step("2") }, handlers = handlers })
    assert.same({ a = "1*", b = "1 2" }, t.traces)
    assert.matches("no such fact", t.recap.hosts.a.error.msg)
    t.play({ tasks = { t.step("1", { notify = "h" }) }, handlers = handlers })
    assert.same({ a = "1* 1 h", b = "1 2 1" }, t.traces)
    t.herd.close()
  end)
end)

describe("a delegated step", function()
  it("shows its own host to templates and to the functions of resources", function()
    local t = harness.new("abcd")
    local dir = files.directory({ ["backend.tmpl"] = "<%= target.name %> <%= rack %>" })
    local function named(target)
      return { path = dir .. "/" .. target.name, content = "x" }
    end
    local resources = {
      std.file(dir .. "/backend", { template = dir .. "/backend.tmpl" }),
      std.file(named),
      std.command("touch " .. dir .. "/watched", { watch = std.file(named) }),
    }
    t.play({ targets = "d", tasks = { { resources, delegate_to = "a" } } })
    assert.equal("d 1", files.read(dir .. "/backend"))
    assert.same({ "backend", "backend.tmpl", "d", "watched" }, files.list(dir))
    t.herd.close()
  end)
end)

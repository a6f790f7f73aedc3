local files = require("tests.support.files")
local postgres = require("tests.support.postgres")
local support = require("tests.support.pool")

local names, failure = support.names, support.failure

-- It notes each host in the file `resets`, and fails where `NAME.broken` exists.
local PLAN = [[
local herd = require("moonherd")
return herd.plan({ parameters = { targets = "TargetSpec" }, run = function(params)
  local name = herd.get_target(params.targets).name
  local script = ("cd %%s && printf '%%s ' >>resets && test ! -e %%s.broken"):format(%q, name, name)
  return herd.run_command(script, params.targets, { catch_errors = name == "h2" })
end })]]

after_each(support.close_all)

postgres.on_both(describe, function(new_place)
  local place, project, herd, pool

  before_each(function()
    place, project = new_place(), files.directory({ resets = "" })
    files.write(project .. "/wipe.lua", PLAN:format(project))
    local opened = support.open(place, { project = project })
    herd, pool = opened.herd, opened.pool
    local labels = { ["pool.reset"] = "wipe.lua" }
    pool:add(support.hosts(labels, labels, labels), { check = false })
  end)

  local function resets()
    return files.read(project .. "/resets")
  end

  it("resets a host between owners, and at no other time", function()
    pool:allocate({ owner = "a" })
    pool:allocate({ owner = "a", keep = true })
    pool:release("a")
    pool:preview()
    assert.equal("", resets())
    assert.equal("h1 h2", names(pool:allocate({ count = 2, ttl = 60 })))
    assert.equal("h1 ", resets())
  end)

  it("resets a host whose lease expired #plain", function()
    pool:allocate({ count = 3, ttl = 1, keep = true }):__close()
    assert.equal("h1", names(pool:allocate({ wait = 60, check = false })))
    assert.equal("h1 ", resets())
  end)

  it("quarantines the hosts that fail, and tries again once they are restored", function()
    pool:allocate({ count = 3 }):release()
    files.write(project .. "/h1.broken", "")
    files.write(project .. "/h2.broken", "")
    assert.equal("h3", names(pool:allocate()))
    assert.equal("h1 h2", names(pool:list({ status = "quarantined" })))
    assert.matches("reset plan wipe.lua failed", pool:show("h1").message)
    os.remove(project .. "/h1.broken")
    pool:restore("h1")
    assert.equal("h1", names(pool:allocate()))
    assert.equal("h1 h2 h3 h1 ", resets())
  end)

  it("leaves a shared host alone until its owners have left #plain", function()
    local first = pool:allocate({ shareable = true })
    local second = pool:allocate({ shareable = true })
    first:release()
    second:release()
    assert.equal("", resets())
    pool:allocate({ shareable = true })
    assert.equal("h1 ", resets())
  end)

  it("gives no host, and blames none, on a controller without the plan #plain", function()
    pool:allocate():release()
    local other = support.open(place).pool
    assert.equal("bolt/unknown-plan", failure(other.allocate, other).kind)
    assert.equal("h1 h2 h3", names(pool:list({ status = "free" })))
  end)

  it("resets a host for a stack #plain", function()
    pool:allocate():release()
    local stack = herd.stack({
      name = "ci",
      declare = function(s)
        s:add("web", require("moonherd.stdlib").hosts({ count = 1 }))
      end,
    })
    stack:up()
    assert.equal("h1 ", resets())
  end)
end)

local files = require("tests.support.files")
local pools = require("tests.support.pool")
local std = require("moonherd.stdlib")
local support = require("tests.support.stacks")

local steps, failure = support.steps, support.failure

describe("a stack's hosts from the pool #plain", function()
  local world, wanted, opts

  local function held()
    return pools.names(world.pool:list({ status = "allocated" }))
  end
  local function tree()
    return support.tree(world.root)
  end
  local function resize(count)
    wanted.count = count
    return world.up()
  end

  before_each(function()
    world, wanted, opts = support.open(), { count = 2, check = false }, {}
    local a, b = { rack = "a" }, { rack = "b" }
    world.pool:add(pools.hosts(a, a, a, b, b), { check = false })
    function world.declare(stack)
      local web = stack:add("web", std.hosts(wanted), opts)
      local mark = std.file(function(target)
        return { path = world.root .. "/" .. target.name, content = "" }
      end)
      stack:add("mark", mark, { on = web })
      local list = web.names:map(function(names)
        return table.concat(names, "+")
      end)
      stack:add("list", std.file(world.root .. "/list", { content = list }), { on = "a" })
      return { names = web.names }
    end
  end)
  after_each(support.close_all)

  it("grows and shrinks by just the difference", function()
    assert.equal("web[2]", world.preview().steps[4].host)
    assert.equal("", held())
    assert.same({ "h1", "h2" }, world.up().outputs.names)
    assert.same({ same = 4, create = 2, update = 1 }, resize(3).counts)
    assert.equal("h1= h2= h3= list=h1+h2+h3", tree())
    assert.equal("update list, delete mark, delete web", steps(resize(2)))
    assert.equal("h1= h2= list=h1+h2", tree())
    assert.same({ same = 5 }, world.up().counts)
    assert.matches("^web: No matching host", failure(resize, 6).msg)
    wanted.count = 1
    assert.matches("'mark' depends", failure(world.up, nil, { target = { "web" } }).msg)
    world.stack:destroy()
    assert.same({ "", "" }, { held(), tree() })
  end)

  it("clears the directories that it made from a host before that is given back", function()
    local function declare(stack)
      local nested = std.directory(function(target)
        return { path = ("%s/%s/app/data"):format(world.root, target.name) }
      end)
      stack:add("data", nested, { on = stack:add("web", std.hosts(wanted)) })
    end
    world.up(declare)
    local expected = "delete data, delete (parent), delete (parent), delete web"
    assert.equal(expected, steps(resize(1)))
    assert.equal("h1/ h1/app/ h1/app/data/", tree())
    local targeted = { target = { "web" }, target_dependents = true }
    assert.equal(expected, steps(world.stack:destroy(targeted)))
    assert.same({ "", "" }, { held(), tree() })
  end)

  it("moves to other hosts when the terms change", function()
    world.up()
    wanted.filters = "rack = b"
    assert.same({ replace = 2, create = 2, update = 1, delete = 2 }, world.up().counts)
    assert.same({ "h4 h5", "h4= h5= list=h4+h5" }, { held(), tree() })
    assert.matches("No matching host", failure(world.up, nil, { replace = { "web" } }).msg)
    opts.delete_before_replace = true
    assert.matches(
      "^delete mark, delete mark, delete%-replaced web",
      steps(world.up(nil, { replace = { "web" } }))
    )
    assert.same({ "h4 h5", "h4= h5= list=h4+h5" }, { held(), tree() })
    world.stack:destroy()
    assert.same({ "", "" }, { held(), tree() })
  end)

  it("finds a shortage between two declarations before it takes a host", function()
    local function declare(count)
      return function(stack)
        local db = stack:add("db", std.hosts({ count = 2, filters = "rack = a", check = false }))
        return {
          db = db.names,
          web = stack:add("web", std.hosts({ count = count, check = false })).names,
        }
      end
    end
    assert.matches(
      "^web: No matching host found: wanted 4, found 3",
      failure(world.up, declare(4)).msg
    )
    assert.equal("", held())
    assert.same({ db = { "h1", "h2" }, web = { "h3", "h4", "h5" } }, world.up(declare(3)).outputs)
  end)

  it("gives up no hosts for others that are not to be had", function()
    world.up()
    wanted.filters, opts.delete_before_replace = "rack = c", true
    assert.matches("No matching host", failure(world.up).msg)
    assert.same({ "h1 h2", "h1= h2= list=h1+h2" }, { held(), tree() })
  end)

  it("lets policies judge what is to go on hosts that it has yet to take", function()
    files.write(
      world.project .. "/pack.lua",
      [[return { name = "house", rules = { { name = "few", level = "mandatory", type = "file",
        resource = function(it) return it.properties.path:find("h3$") and "no" or nil end } } }]]
    )
    local packs = { policy_packs = { "pack.lua" } }
    assert.same({}, world.up(nil, packs).violations)
    wanted.count = 3
    assert.equal("web[3]", failure(world.up, nil, packs).details.violations[1].host)
    assert.equal("h1 h2", held())
  end)

  it("touches no host that was released behind its back", function()
    world.up()
    world.pool:release(world.stack:export().entries[1].owner, { hosts = { "h1" } })
    world.pool:allocate({ owner = "other", check = false })
    files.write(world.root .. "/h1", "theirs")
    assert.same({ "h3", "h2" }, world.up().outputs.names)
    world.stack:destroy()
    assert.same({ "h1", "h1=theirs" }, { held(), tree() })
  end)

  it("forgets a host that is gone, and takes another", function()
    world.up()
    world.pool:quarantine("h1", "burnt")
    assert.equal("delete mark, delete web", steps(world.stack:forget({ "h1" })))
    assert.equal("h2", held())
    assert.same({ "h3", "h2" }, world.up().outputs.names)
    assert.matches("nothing on 'h1'", failure(world.stack.forget, world.stack, { "h1" }).msg)
  end)

  it("finds a missing template before it takes a host", function()
    local err = failure(world.up, function(stack)
      local web = stack:add("web", std.hosts())
      local conf = std.file("/x", { template = "nowhere", vars = { peers = web.addresses } })
      stack:add("conf", conf, { on = web })
    end)
    assert.matches("'nowhere' does not exist", err.msg)
    assert.equal("", held())
  end)
end)

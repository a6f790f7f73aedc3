local files = require("tests.support.files")
local json = require("moonherd.core.json")
local std = require("moonherd.stdlib")
local support = require("tests.support.stacks")
local tables = require("moonherd.base.tables")

describe("a user's type in a stack #plain", function()
  local world, note

  before_each(function()
    world = support.open()
    local herd = world.herd
    note = herd.resource({
      name = "note",
      key = "where",
      properties = {
        where = { type = "String", path = true },
        body = { type = "Optional[String]", content = true },
        subject = { type = "Optional[String]", content_source = true },
        headers = { type = "Optional[Hash]", confidential = true },
      },
      prepare = function(want)
        want.body = want.body or want.subject
      end,
      file = function(want)
        return want.where, true
      end,
      read = function(_, found)
        return found.file and { body = found.file.text }
      end,
      diff = function(want, have)
        local is_due = not have or want.body and want.body ~= have.body
        return is_due and { body = { to = want.body } } or nil
      end,
      change = function(want)
        local script = 'mkdir -p "$(dirname %s)"; printf %%s %s >%s'
        return herd.sh(script, want.where, want.body, want.where)
      end,
      remove = function(want)
        return herd.sh("rm %s", want.where)
      end,
    })
  end)
  after_each(support.close_all)

  local function declare(name, properties, opts)
    return function(stack)
      local resource = note(world.root .. "/" .. name, properties)
      stack:add("note", resource, tables.merge({ on = "a" }, opts))
    end
  end

  it("keeps the directory that was made for a file which it declares", function()
    local path = world.root .. "/made/setting"
    local setting = world.herd.resource({
      name = "setting",
      key = "name",
      properties = { name = "String" },
      file = function()
        return path
      end,
      read = function(_, found)
        return found.file and {}
      end,
      change = function()
        return world.herd.sh("mkdir -p %s; : >%s", world.root .. "/made", path)
      end,
      remove = function()
        return world.herd.sh("rm %s", path)
      end,
    })
    world.up(function(stack)
      stack:add("setting", setting("a"), { on = "a" })
    end)
    assert.equal("", support.steps(world.up()))
    world.stack:destroy()
    assert.equal("", support.tree(world.root))
  end)

  it("is asked in every update if it waits for a condition", function()
    local healthy = world.herd.resource({
      name = "healthy",
      properties = {},
      waits = true,
      probe = function()
        return world.herd.sh("grep -q good %s", world.root .. "/page")
      end,
      read = function()
        return {}
      end,
    })
    local function site(content)
      return function(stack)
        local file = std.file(world.root .. "/page", { content = content })
        stack:add(
          "health",
          healthy({}),
          { on = "a", after = { stack:add("page", file, { on = "a" }) } }
        )
      end
    end
    world.up(site("good"))
    assert.equal("", support.steps(world.up()))
    assert.matches("health", tostring(support.failure(world.up, site("bad"))))
    assert.matches("health", tostring(support.failure(world.up)))
  end)

  it("ignores changes to its content, by whatever that is made from", function()
    local ignoring = { ignore_changes = { "body" } }
    world.up(declare("n", { subject = "first" }, ignoring))
    assert.same({ same = 1 }, world.up(declare("n", { subject = "second" }, ignoring)).counts)
    assert.equal("first", files.read(world.root .. "/n"))
    assert.same({ update = 1 }, world.up(declare("n", { subject = "second" })).counts)
    assert.equal("second", files.read(world.root .. "/n"))
  end)

  it("fails until a probe has seen its change", function()
    local program = declare("n", { body = "x" })
    local change = note.change
    note.change = function()
      return ":"
    end
    local ok, err = pcall(world.up, program)
    assert.is_false(ok)
    assert.matches("after the change, body is unset, not x", tostring(err))
    note.change = change
    world.up(program)
    assert.equal("x", files.read(world.root .. "/n"))
  end)

  it("has a confidential property encrypted and hidden", function()
    world.up(declare("n", { body = "x", headers = { a = "hunter2" } }))
    assert.is_nil(json.encode(world.stack:export()):find("hunter2"))
    local preview = world.preview(declare("n", { body = "x", headers = { a = "hunter3" } }))
    assert.same({ hidden = "sensitive" }, preview.steps[1].changes.headers)
  end)

  it("keeps the directories above its key until it is deleted", function()
    local inside = declare("made/n", { body = "x" })
    world.up(inside)
    assert.same({ same = 1 }, world.up(inside).counts)
    assert.same({ delete = 2 }, world.stack:destroy().counts)
    assert.is_nil(files.read_tree(world.root)["made/n"])
    assert.is_nil(require("luv").fs_stat(world.root .. "/made"))
  end)

  it("may stand for hosts from the pool", function()
    local pool = world.herd.pool()
    local connection = { config = { transport = "local" } }
    pool:add({ name = "racked", connection = connection, labels = { rack = "z" } })
    local rack = world.herd.resource({
      name = "rack",
      from_pool = true,
      properties = {
        count = { type = "Integer", default = 1 },
        filters = { type = "String", default = "rack = z" },
      },
      change = function() end,
    })
    world.up(function(stack)
      stack:add("f", std.file(world.root .. "/f"), { on = stack:add("rack", rack()) })
    end)
    assert.equal("allocated", pool:show("racked").status)
    world.stack:destroy()
    assert.equal("free", pool:show("racked").status)
  end)
end)

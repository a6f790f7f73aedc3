local files = require("tests.support.files")
local herd = require("moonherd")
local resources = require("tests.support.resources")
local stacks = require("tests.support.stacks")
local std = require("moonherd.stdlib")

describe("lines and blocks #plain", function()
  after_each(stacks.close_all)

  it(
    "are previewed, updated and destroyed in a stack, which leaves the rest of the file",
    function()
      local world = stacks.open()
      local path = files.write(world.root .. "/f", "a\n")
      local function declare(line, content)
        return function(stack)
          stack:add("line", std.line(path, line), { on = "a" })
          stack:add("block", std.block(path, { name = "b", content = content }), { on = "a" })
        end
      end
      assert.same(
        { create = 2 },
        world.preview(declare({ line = "k=1", match = "^k%s*=" }, "one")).counts
      )
      assert.equal("a\n", files.read(path))
      world.up()
      assert.same({ same = 2 }, world.up().counts)

      local counts = world.up(declare({ line = "k=1", regex = [[^k\s*=]] }, "two")).counts
      assert.same({ update = 2 }, counts)
      assert.matches("\nk=1\n", files.read(path))
      assert.matches('"b"\ntwo\n', files.read(path))
      world.up(function() end)
      assert.equal("a\n", files.read(path))
    end
  )

  it("are foretold by a dry run of a play, in a file that an earlier step makes", function()
    local target = resources.localhost()
    local path = files.directory() .. "/f"
    local function play()
      local tasks = {
        { std.file(path, { content = "a\n" }) },
        { std.block(path, { name = "b", content = "x" }) },
        { std.line(path, { line = "b", after_regex = "^x" }) },
      }
      return herd.play({ targets = target, gather_facts = "never", tasks = tasks }).hosts.localhost
    end
    assert.equal(3, target.runtime:enter(herd.dry_run, play).changed)
    assert.is_false(files.exists(path))
    assert.equal(3, target.runtime:enter(play).changed)
    assert.matches('END moonherd block "b"\nb\n$', files.read(path))
  end)
end)

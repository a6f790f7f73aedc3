local files = require("tests.support.files")
local testing = require("moonherd.testing")

describe("plans/web_stack.lua", function()
  local fleet, stack

  before_each(function()
    fleet = testing.fleet({ targets = { "a", "b", "c" } })
    fleet:allow("facts"):returns({ kernel = "Linux" })
    fleet:allow("apply")
    stack = assert(fleet:run(function(herd)
      herd.pool():add_targets("all")
      return herd.load_stack(files.root .. "/plans/web_stack.lua")
    end))
  end)

  after_each(function()
    fleet:close()
  end)

  local function up(size)
    return fleet:run(function()
      return stack:up({ params = { size = size } })
    end)
  end

  local function called_since(count)
    local seen = {}
    for i = count + 1, #fleet.calls do
      local call = fleet.calls[i]
      seen[#seen + 1] = ("%s %s %s"):format(
        call.target.name,
        call.action,
        call.subject:match("%S+")
      )
    end
    table.sort(seen)
    return table.concat(seen, ", ")
  end

  it("bootstraps only the new host when it grows, and tells the others", function()
    assert.same({ "a" }, assert(up(1)).outputs.hosts)
    local before = #fleet.calls
    local peers = { ["file /tmp/web-a/peers"] = { content = "a\nb\n" } }
    fleet:expect("apply"):on("a"):with({ resources = peers })
    assert(up(2))
    assert.equal(
      "a apply command, a apply file, "
        .. "b apply command, b apply directory, b apply file, b apply remote_exec",
      called_since(before)
    )
    assert.is_false(assert(up(2)).changed)
  end)

  it("cleans the host that it gives back", function()
    assert(up(2))
    fleet:allow("remove"):on("b")
    fleet:expect("remove", "directory /tmp/web-b"):on("b")
    assert.same({ "a" }, assert(up(1)).outputs.hosts)
  end)

  it("goes on from a resource that failed", function()
    local full = require("moonherd.base.errors").new("app/full", "No space")
    fleet:allow("apply", "file /tmp/web-a/peers"):returns(full, {})
    assert.matches("No space", select(2, up(1)).msg)
    local before = #fleet.calls
    assert(up(1))
    assert.equal("a apply command, a apply file", called_since(before))
  end)
end)

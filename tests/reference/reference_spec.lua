local reader = require("moonherd.reference.reader")
local reference = require("moonherd.reference")

describe("the reference #plain", function()
  it("reads classes, aliases and functions", function()
    local definitions = {}
    reader.read(
      definitions,
      [[
---A box
---of things.
---@class moonherd.Box: moonherd.Thing
---@field each async fun(item: any, n: integer): boolean, string? Walks it.
---@field package moonherd.Thing
---@field private lid boolean
local Box = {}

---@alias moonherd.Size { width: number }|"big" How large.

---Opens it.
---@async
---@param force? boolean Even if locked.
---@return table<string, any> contents By name.
function Box:open(force) end
]],
      "box.lua"
    )
    local box = definitions["moonherd.Box"]
    assert.same({ "A box of things.", { "moonherd.Thing" } }, { box.text, box.parents })
    local each, package, lid, open = table.unpack(box.members)
    assert.equal("async fun(item: any, n: integer): boolean, string?", each.type)
    assert.same({ "Walks it.", "package", true }, { each.text, package.name, lid.hidden })
    assert.equal("box:open(force?)", reference.signature(box, open))
    assert.same(
      { { name = "contents", type = "table<string, any>", text = "By name." } },
      open.returns
    )
    assert.equal('{ width: number }|"big"', definitions["moonherd.Size"].type)
  end)

  it("describes everything that herd has, and each parameter of its functions", function()
    local class = reference.definitions()[reference.HERD]
    for name, value in pairs(require("moonherd")) do
      local member = reference.member(class, name)
      assert(member or reference.find_function(select(2, next(value))), name .. " is missing")
      if type(value) == "function" then
        assert(member.text ~= "", name .. " has no description")
        for i = 1, debug.getinfo(value, "u").nparams do
          assert.equal(debug.getlocal(value, i), (member.params[i] or {}).name, name)
        end
      end
    end
  end)

  it("leaves internals out", function()
    local definitions = reference.definitions()
    assert.is_nil(definitions["moonherd.Runtime"] or definitions["moonherd.Executor"])
    assert.is_nil(reference.member(definitions["moonherd.Target"], "runtime"))
    assert.is_nil(reference.member(definitions["moonherd.Future"], "scope"))
    assert.is_table(reference.member(definitions["moonherd.Target"], "run_command"))
  end)
end)

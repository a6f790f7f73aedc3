local files = require("tests.support.files")
local process = require("tests.support.process")

describe("the check of the layers #plain", function()
  local function check(path, source)
    local architecture = files.read(files.root .. "/docs/architecture.md")
    local tree = files.directory({ [path] = source, ["docs/architecture.md"] = architecture })
    local run = process.run({ "lua5.4", files.root .. "/tools/layers.lua", path }, { cwd = tree })
    assert.equal(run.stdout == "" and 0 or 1, run.status)
    return run.stdout
  end

  it("lets a layer use itself and those below", function()
    local source = 'require("moonherd.fiber.scope") require("moonherd.base.text")'
    assert.equal("", check("lua/moonherd/fiber/x.lua", source))
  end)

  it("refuses a higher layer, even by a lazy name", function()
    local path = "lua/moonherd/fiber/x.lua"
    assert.matches("x.lua:2: .* moonherd.executor", check(path, '\nx = { "moonherd.executor" }'))
    assert.matches("x.lua:1: ", check(path, 'require("moonherd")'))
  end)

  it("keeps the standard library to the public API", function()
    assert.equal("", check("stdlib/x.lua", 'require("moonherd") require("moonherd.stdlib.file")'))
    assert.matches("not part of the public", check("stdlib/x.lua", 'require("moonherd.core.json")'))
  end)

  it("refuses the ways around the layers", function()
    local path = "lua/moonherd/stack/x.lua"
    for _, source in ipairs({
      "session.runtime.herd.pool()",
      'package.loaded["moonherd"].pool()',
      "---@class moonherd.Context",
      'if item.type.name == "file" then end',
      "return entry.properties.path",
    }) do
      assert.matches("x.lua:1: ", check(path, source))
    end
    assert.equal("", check(path, "return entry.properties.absent"))
  end)

  it("refuses a directory that is in no layer", function()
    assert.matches("not in the table", check("lua/moonherd/novel/x.lua", ""))
  end)
end)

local files = require("tests.support.files")
local herd = require("moonherd")
local resources = require("tests.support.resources")
local std = require("moonherd.stdlib")

local HOSTILE = resources.HOSTILE
local apply = resources.apply
local failure = resources.failure

local target
local dir

local function snapshot()
  return resources.snapshot(dir)
end

setup(function()
  target = resources.localhost()
end)

before_each(function()
  dir = files.directory()
end)

describe("std.line #plain", function()
  it("goes through its life", function()
    local path, line = files.write(dir .. "/" .. HOSTILE, "a\n"), "k=" .. HOSTILE:gsub("\n", "")
    resources.lifecycle(target, {
      resource = std.line(path, { line = line, match = "^k=" }),
      snapshot = snapshot,
      absent = function()
        assert.equal("a\n", files.read(path))
      end,
      present = function()
        assert.equal("a\n" .. line .. "\n", files.read(path))
      end,
      drifts = {
        function()
          files.write(path, "a\nk=other\n")
        end,
      },
    })
  end)

  for _, case in ipairs({
    { "a", { line = "b" }, "a\nb\n" },
    { "a\r\nk=1\r\n", { line = "k=2", match = "^k=" }, "a\r\nk=2\r\n" },
    { "a\r\n", { line = "b" }, "a\r\nb\r\n" },
    { "b\r\n", { line = "b" }, "b\r\n" },
    { "\u{FEFF}k=1\n", { line = "k=2", match = "^k=" }, "\u{FEFF}k=2\n" },
    { "#k=0\nk=1\n\n", { line = "k=2", match = "^#?k=" }, "#k=0\nk=2\n\n" },
    { "old\nold\n", { line = "new", match = "old" }, "old\nnew\n" },
    { "[a]\n[b]\n", { line = "x", after = "^%[a%]" }, "[a]\nx\n[b]\n" },
    { "k=1\nz\nk=2", { match = "^k=", absent = true }, "z\n" },
    {
      "bind-address = 0\n",
      { line = "bind-address = 1", regex = [[^bind-address\s*=]] },
      "bind-address = 1\n",
    },
    { "#Key a\nz\n", { line = "Key b", regex = "(?i)^(#)?key" }, "Key b\nz\n" },
    { "k=caf\xE9\n", { line = "k=2", regex = "^k=.*$" }, "k=2\n" },
    { "k=1\r\nz\r\n", { regex = "^(k|j)=1$", absent = true }, "z\r\n" },
    { "[a-b]\nz\n", { line = "x", after_regex = [=[^\[a-b\]]=] }, "[a-b]\nx\nz\n" },
    { "\u{FEFF}M 1\nM 2\n", { line = "x", before_regex = "^M" }, "\u{FEFF}x\nM 1\nM 2\n" },
    { "z\n", { line = "a-b=1", match = "^a-b=" }, "z\na-b=1\n" },
    { " z\nk = 1\n", { line = "k = 2", match = "^[^%s#].-=" }, " z\nk = 2\n" },
  }) do
    it(
      ("makes %q of %q, once"):format(case[3], case[1]):gsub("\\\n", "\\n"):gsub("\xE9", "?"),
      function()
        local path = files.write(dir .. "/f", case[1])
        apply(target, std.line(path, case[2]))
        assert.equal(case[3], files.read(path))
        assert.is_false(apply(target, std.line(path, case[2])).changed)
      end
    )
  end

  it("refuses a pattern that misses a line only because of how it is read", function()
    for _, case in ipairs({
      { "bind-address = 0", match = "^bind-address" },
      { "bind-address = 0", match = "^%s*bind-address.-=" },
      { "#Key 1", match = "^(#)?Key" },
      { "Key 1", match = "^#{0,1}Key" },
      { "key 1", match = "(?i)^KEY" },
      { "  Key 1", match = "^[[:space:]]*Key" },
      { "size(x) = 1", match = "^size(x)" },
      { "[client-server]", after = "^%[client-server%]" },
      { "[mysqld]", before = "^[mysqld]" },
      { "port = 1", regex = "^port%s*=" },
      { "[mysqld]", after_regex = "^[mysqld]$" },
    }) do
      local text = "first\n" .. table.remove(case) .. "\n"
      local path = files.write(dir .. "/f", text)
      case.line = "new"
      assert.matches("misses line 2 only because", failure(target, std.line(path, case)))
      assert.equal(text, files.read(path))
    end
    local removal = std.line(files.write(dir .. "/f", "a-b\n"), { match = "^a-b", absent = true })
    assert.matches("misses line 1", failure(target, removal))
  end)

  it("refuses patterns that are wrong in themselves", function()
    for message, properties in pairs({
      ["'regex' is not a regular expression: missing closing"] = { regex = "(" },
      ["only one of 'regex' and 'match'"] = { regex = "a", match = "a" },
      ["use 'after_regex'"] = { after = "a|b" },
      ["not both"] = { after = "a", before_regex = "b" },
    }) do
      properties.line = "x"
      assert.matches(message, tostring(select(2, pcall(std.line, "/f", properties))))
    end
    local unfinished = std.line(files.write(dir .. "/f", "a\n"), { line = "x", match = "[a" })
    assert.matches("'match' is not a Lua pattern", failure(target, unfinished))
    assert.same({ 2, 3, { [0] = "bc", "c" } }, { assert(herd.regex("b(c)")):find("abc") })
  end)

  it("refuses lines that would undo each other, before any change", function()
    local path = files.write(dir .. "/f", "a\n")
    local first = std.line(path, { line = "k=1", regex = "^k=" })
    for _, second in ipairs({
      { line = "k=2", match = "^k" },
      { line = "k=2" },
      { regex = "=1$", absent = true },
    }) do
      failure(target, { first, std.line(path, second) })
      assert.equal("a\n", files.read(path))
    end
  end)

  it("does not edit UTF-16", function()
    local path = files.write(dir .. "/f", "\xFF\xFEa\0\n\0")
    assert.matches("UTF%-16", failure(target, std.line(path, { line = "b" })))
  end)

  it("makes a file only when told to", function()
    assert.matches("create = true", failure(target, std.line(dir .. "/f", { line = "a" })))
    apply(target, std.line(dir .. "/f", { line = "a", create = true }))
    assert.equal("a\n", files.read(dir .. "/f"))
  end)

  it("does not overwrite an edit that came after its probe", function()
    local path = files.write(dir .. "/f", "a\n")
    local once = "grep -q theirs %s || echo theirs >>" .. path
    apply(target, std.line(path, { line = "b", validate = once }))
    assert.equal("a\ntheirs\nb\n", files.read(path))
  end)
end)

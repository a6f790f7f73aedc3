local files = require("tests.support.files")
local herd = require("moonherd")
local resources = require("tests.support.resources")
local std = require("moonherd.stdlib")

local target = resources.localhost()
local dir = files.directory()
local a = dir .. "/a"
local GONE = { absent = true }

local setting = herd.resource({
  name = "setting",
  key = "name",
  properties = { name = "String", value = "Optional[String]", unit = "Optional[String]" },
  change = function()
    return ":"
  end,
  remove = function()
    return ":"
  end,
})

local member = herd.resource({
  name = "member",
  key = "names",
  properties = { names = "Variant[String, Array[String]]", team = "String" },
  identity = function() end,
  conflicts = function(earlier, later)
    return earlier.team == "red" and later.team == "blue" and "red and blue are rivals" or nil
  end,
  change = function()
    return ":"
  end,
})

local only = herd.resource({
  name = "only",
  key = "name",
  properties = { name = "String" },
  identity = function()
    return "the only one"
  end,
  change = function()
    return ":"
  end,
})

local function line(text, match)
  return std.line(a, { line = text, match = match, create = true })
end

after_each(function()
  require("tests.support.process").check({ "find", dir, "-mindepth", "1", "-delete" })
end)

describe("two declarations in one list #plain", function()
  for name, case in pairs({
    ["two contents"] = { "content", std.file(a, { content = "1" }), std.file(a, { content = "2" }) },
    ["two modes"] = { "mode", std.file(a, { mode = "600" }), std.file(a, { mode = "644" }) },
    ["a line and a content"] = { "content", line("2"), std.file(a, { content = "1\n" }) },
    ["a line and one that replaces it"] = { "content", line("k=1"), line("k=2", "^k=") },
    ["a download and a line"] = {
      "content",
      std.download(a, { url = "http://127.0.0.1:1/a", sha256 = ("0"):rep(64) }),
      line("2"),
    },
    ["a directory and a file"] = { "kind", std.directory(a), std.file(a) },
    ["a file and a link"] = { "kind", std.file(a), std.link(a, { to = "b" }) },
    ["two destinations"] = { "destination", std.link(a, { to = "b" }), std.link(a, { to = "c" }) },
    ["a file and its absence"] = { "removes", std.file(a), std.file(a, GONE) },
    ["a line and its file's absence"] = { "removes", line("1"), std.file(a, GONE) },
    ["a directory and its parent's absence"] = {
      "removes",
      std.directory(a .. "/b/c"),
      std.directory(a, { absent = true, recursive = true }),
    },
    ["two values"] = { "'value'", setting("s", { value = "1" }), setting("s", { value = "2" }) },
    ["two keys of one identity"] = { "'name'", only("x"), only("y") },
    ["a thing and its absence"] = { "removes", setting("s"), setting("s", GONE) },
    ["what their type says"] = {
      "rivals",
      member({ "x", "y" }, { team = "red" }),
      member("y", { team = "blue" }),
    },
  }) do
    it("are refused before any change for " .. name, function()
      for _, noop in ipairs({ true, false }) do
        local list = { std.file(dir .. "/first"), case[2], case[3] }
        local result = target:apply(list, { catch_errors = true, noop = noop })
        assert.equal("skipped skipped failed", resources.statuses(result))
        assert.matches("would undo .*conflicts_spec.lua:%d+.*" .. case[1], result.error.msg)
        assert.same({}, files.list(dir))
      end
    end)
  end

  for name, list in pairs({
    ["different properties"] = { std.file(a, { content = "1" }), std.file(a, { mode = "600" }) },
    ["one mode spelt twice"] = { std.file(a, { mode = "600" }), std.file(a, { mode = "0600" }) },
    ["a mode and lines"] = { std.file(a, { mode = "600" }), line("1"), line("2") },
    ["a content that has the line"] = { std.file(a, { content = "1\n2\n" }), line("1") },
    ["a removal and a creation"] = { std.file(a, GONE), std.directory(a) },
    ["a parent's removal and a creation"] = { std.directory(a, GONE), std.directory(a .. "/b") },
    ["a thing made again"] = { setting("s"), setting("s", GONE), setting("s", { value = "1" }) },
    ["values that agree"] = { setting("s", { value = "1" }), setting("s", { unit = "m" }) },
    ["what their type allows"] = { member("y", { team = "blue" }), member("y", { team = "red" }) },
    ["one command twice"] = { std.command("true"), std.command("true", { cwd = "/" }) },
  }) do
    it("are allowed for " .. name, function()
      assert.is_true(resources.apply(target, list).changed)
    end)
  end

  it("settle for a whole content and edits of it, whose drift is mended", function()
    local list = {
      std.file(a, { content = "k=1\nold\n", mode = "0644" }),
      line("k=2", "^k="),
      std.line(a, { line = "old", absent = true }),
      line("new"),
    }
    local function converges(expected)
      assert.equal(expected, resources.statuses(resources.apply(target, list, { noop = true })))
      assert.equal(expected, resources.statuses(resources.apply(target, list)))
      assert.equal("k=2\nnew\n", files.read(a))
    end
    converges("changed changed changed changed")
    converges("unchanged unchanged unchanged unchanged")
    files.append(a, "stray\n")
    converges("changed changed changed changed")
    require("luv").fs_chmod(a, tonumber("600", 8))
    converges("changed unchanged unchanged unchanged")
  end)
end)

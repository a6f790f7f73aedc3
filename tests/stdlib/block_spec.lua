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

---Writes out the markers: <NAME begins a block, and >NAME ends it.
local function marked(text)
  local words = { ["<"] = "BEGIN", [">"] = "END" }
  return (
    text:gsub("([<>])(%l+)", function(sign, name)
      return ('# %s moonherd block "%s"'):format(words[sign], name)
    end)
  )
end

describe("std.block #plain", function()
  it("goes through its life", function()
    local path = files.write(dir .. "/" .. HOSTILE, "a\n")
    resources.lifecycle(target, {
      resource = std.block(path, { name = "web", content = HOSTILE }),
      snapshot = snapshot,
      absent = function()
        assert.equal("a\n", files.read(path))
      end,
      present = function()
        assert.equal(marked("a\n<web\n") .. HOSTILE .. marked("\n>web\n"), files.read(path))
      end,
      drifts = {
        function()
          files.write(path, marked("a\n<web\nother\n>web"))
        end,
      },
    })
  end)

  for title, case in pairs({
    ["ends the last line first"] = { "a", {}, "a\n<web\nx\n>web\n" },
    ["keeps CRLF and a BOM"] = { "\u{FEFF}<web\r\n>web\r\nz", {}, "\u{FEFF}<web\r\nx\r\n>web\r\nz" },
    ["takes content with CRLF"] = { "", { content = "x\r\n\r\n" }, "<web\nx\n\n>web\n" },
    ["may be empty"] = { "<web\nx\n>web\n", { content = "" }, "<web\n>web\n" },
    ["goes after a line"] = { "a\na\nb\n", { after_regex = "^a" }, "a\na\n<web\nx\n>web\nb\n" },
    ["goes before a line"] = { "a\nb\nb\n", { before = "^b" }, "a\n<web\nx\n>web\nb\nb\n" },
    ["stays where it is"] = { "<web\n>web\na\n", { after = "^a" }, "<web\nx\n>web\na\n" },
    ["stays out of another"] = {
      "<db\na\n>db\nz\n",
      { after = "^a" },
      "<db\na\n>db\n<web\nx\n>web\nz\n",
    },
    ["knows its own name"] = { "<webs\n>webs\n", {}, "<webs\n>webs\n<web\nx\n>web\n" },
    ["knows indented markers"] = { "  <web \n\t>web\n", {}, "<web\nx\n>web\n" },
    ["is removed alone"] = { "a\r\n<web\r\nx\r\n>web\r\nz", { absent = true }, "a\r\nz" },
    ["changes its comment sign"] = {
      "<web\nx\n>web\n",
      { comment = "/*", comment_end = "*/" },
      '/* BEGIN moonherd block "web" */\nx\n/* END moonherd block "web" */\n',
    },
  }) do
    it(title, function()
      local path = files.write(dir .. "/f", marked(case[1]))
      case[2].name = "web"
      case[2].content = case[2].content or "x"
      apply(target, std.block(path, case[2]))
      assert.equal(marked(case[3]), files.read(path))
      assert.is_false(apply(target, std.block(path, case[2])).changed)
    end)
  end

  it("refuses damaged markers, and names the line", function()
    for text, message in pairs({
      ["a\n<web\nz\n"] = "line 2 begins the block, but no line ends it",
      ["a\n>web\n<web\n"] = "line 2 ends the block, but no line before it begins it",
      ["<web\n>web\n<web\n>web\n"] = "line 3 begins the block again, after line 1",
      ["<web\n>web\n>web\n"] = "line 3 ends the block again, after line 2",
      ["<web\n<db\n>db\n>web\n"] = 'line 2 is a marker of "db"',
    }) do
      local path = files.write(dir .. "/f", marked(text))
      assert.matches(message, failure(target, std.block(path, { name = "web", content = "x" })))
      assert.matches(message, failure(target, std.block(path, { name = "web", absent = true })))
      assert.equal(marked(text), files.read(path))
    end
  end)

  it("refuses wrong properties", function()
    for message, properties in pairs({
      ["'content' is missing"] = { name = "a" },
      ["one line"] = { name = "a\nb", content = "" },
      ["double quote"] = { name = 'a"', content = "" },
      ["line 2 of 'content'"] = { name = "a", content = marked("x\n>db") },
    }) do
      assert.matches(message, tostring(select(2, pcall(std.block, "/f", properties))))
    end
  end)

  it("refuses what would undo it, before any change", function()
    local path = files.write(dir .. "/f", "a\n")
    local block = std.block(path, { name = "web", content = "k=1" })
    for _, other in ipairs({
      std.block(path, { name = "web", content = "k=2" }),
      std.line(path, { line = "k=2", regex = "^k=" }),
      std.file(path, { content = "a\n" }),
    }) do
      failure(target, { block, other })
      assert.equal("a\n", files.read(path))
    end
  end)

  it("makes a private file for a secret, validates, backs up, and removes the file", function()
    local path = dir .. "/f"
    local function block(content)
      local checked = { create = true, backup = true, validate = "grep -q good %s" }
      checked.name = "web"
      checked.content = herd.sensitive(content)
      return std.block(path, checked)
    end
    assert.is_nil(herd.json.encode(apply(target, block("good hunter2"))):find("hunter2"))
    assert.equal("600", files.mode(path))
    failure(target, block("bad"))
    assert.same({ f = marked("<web\ngood hunter2\n>web\n") }, files.read_tree(dir))
    apply(target, block("good"))
    assert.equal(2, #files.list(dir))
    resources.remove(target, block("good"))
    assert.is_false(files.exists(path))
  end)
end)

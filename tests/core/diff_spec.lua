local diff = require("moonherd.core.diff")
local files = require("tests.support.files")
local process = require("tests.support.process")
local random = require("tests.support.random")

local function lines(count, line_of)
  local list = {}
  for i = 1, count do
    list[i] = line_of(i) .. "\n"
  end
  return table.concat(list)
end

local function edits(text)
  return select(2, ("\n" .. text):gsub("\n[-+]", ""))
end

describe("core.diff", function()
  local directory = files.directory()

  local function run(argv, old, other)
    files.write(directory .. "/old", old)
    files.write(directory .. "/other", other)
    return process.run(argv, { cwd = directory })
  end

  local function gnu_diff(old, new)
    return run({ "diff", "-u", "--minimal", "-L", "a", "-L", "b", "old", "other" }, old, new).stdout
  end

  local function assert_patches(old, new)
    local text = diff.unified(old, new, { old_name = "a", new_name = "b" })
    assert.equal(0, run({ "patch", "--fuzz=0", "old", "other" }, old, text).status)
    assert.equal(new, files.read(directory .. "/old"))
    return text
  end

  it("writes what diff -u writes", function()
    local numbers = lines(30, tostring)
    for old, new in pairs({
      [""] = "a\n",
      ["a\n"] = "",
      ["a\nb"] = "a\nb\n",
      ["same\n"] = "same\n",
      [numbers] = numbers:gsub("\n2\n", "\nx\n"):gsub("\n9\n", "\n"):gsub("\n17\n", "\n17\ny\n"),
    }) do
      assert.equal(gnu_diff(old, new), diff.unified(old, new, { old_name = "a", new_name = "b" }))
    end
    assert.equal("@@ -2 +1,0 @@\n-\0\n", diff.unified("a\n\0\nb\n", "a\nb\n", { context = 0 }))
  end)

  it("gives a shortest diff that patch applies", function()
    random.check(40, function(r)
      local pieces = { "a\n", "b\n", "c\n", "\n", "d" }
      local old, new = r:text(30, pieces), r:text(30, pieces)
      assert.equal(edits(gnu_diff(old, new)), edits(assert_patches(old, new)))
    end)
  end)

  it("stays right past the limit of its search", function()
    local r = random.new()
    local function digit()
      return r:integer(0, 9)
    end
    assert_patches(lines(20000, digit), lines(15000, digit))
  end)
end)

local files = require("tests.support.files")
local random = require("tests.support.random")
local results = require("moonherd.core.result")
local uv = require("luv")

local BUDGET = 32 << 20

local function spill_files()
  local found = {}
  for _, fd in ipairs(files.list("/proc/self/fd")) do
    local path = "/proc/self/fd/" .. fd
    found[#found + 1] = (uv.fs_readlink(path) or ""):find("moonherd%-output") and path or nil
  end
  return found
end

describe("output past the run's share of memory", function()
  local ballast

  before_each(function()
    uv.os_setenv("TMPDIR", files.scratch())
    ballast = results.output():append("stdout", ("x"):rep(BUDGET))
  end)

  after_each(function()
    ballast:clear()
    collectgarbage()
  end)

  it("goes to one private file with no name, which goes when the output does", function()
    local first = results.output():append("stdout", ("a"):rep(5000))
    local second = results.output():append("stderr", ("b"):rep(5000))
    local open = spill_files()
    local status = uv.fs_stat(open[1])
    assert.same({ 1, 0, tonumber("600", 8) }, { #open, status.nlink, status.mode & 511 })
    first:clear()
    assert.equal(("b"):rep(5000), second:merged())
    second:clear()
    assert.same({}, spill_files())
  end)

  it("reads back whole, in order, and in any range", function()
    local neighbour = results.output():append("stdout", ("n"):rep(5000))
    random.check(20, function(r)
      local output, printed = results.output(), { stdout = {}, stderr = {}, merged = {} }
      for _ = 1, r:integer(1, 400) do
        local channel = r:integer(0, 1) == 0 and "stdout" or "stderr"
        local bytes = r:bytes(r:integer(0, 7)):rep(r:integer(0, 20) == 0 and 20000 or 1)
        output:append(channel, bytes)
        table.insert(printed[channel], bytes)
        table.insert(printed.merged, bytes)
      end
      for part, pieces in pairs(printed) do
        local expected, text = table.concat(pieces), results.printed(output, part)
        assert.is_true(output[part](output) == expected and #text == #expected)
        for _ = 1, 10 do
          local first, last = r:integer(-#text - 2, #text + 2), r:integer(-#text - 2, #text + 2)
          assert.is_true(text:sub(first, last) == expected:sub(first, last))
        end
      end
      output:clear() -- The next one gets its blocks.
    end)
    assert.equal(("n"):rep(5000), neighbour:stdout())
  end)

  it("names the directory that it cannot use, and keeps what it had", function()
    uv.os_setenv("TMPDIR", "/nowhere")
    local output = results.output():append("stdout", "short")
    assert.error_matches(function()
      output:append("stdout", ("x"):rep(5000))
    end, "Could not keep the output in /nowhere .*No such file")
    assert.equal("short", output:merged())
  end)
end)

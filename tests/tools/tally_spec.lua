local files = require("tests.support.files")
local process = require("tests.support.process")
local tally = require("tools.tally")

describe("counting a spec file #plain", function()
  local function count(source)
    local spec = files.write(files.directory() .. "/x_spec.lua", source)
    local busted = { "lua5.4", "tests/support/busted.lua", "--output=tests.support.report", spec }
    local run = process.run(busted)
    return tally.count({ output = run.stdout, status = run.status })
  end

  it("tells passes, failures and skips apart", function()
    local counts = count([[
      it("passes", function() end)
      it("fails", function() assert.equal(1, 2) end)
      it("raises", function() error({}) end)
      it("is pending", function() pending("later") end)
      describe("lacks a server", function()
        local server
        setup(function() server = require("tests.support.needs").program("no-such-server") end)
        teardown(function() server:stop() end)
        it("never runs", function() end)
      end)
    ]])
    assert.same({ passed = 1, failed = 2, skipped = 2 }, counts)
  end)

  it("fails a file that does not load, or whose set-up raises", function()
    assert.equal(1, count("it(").failed)
    assert.equal(1, count('describe("x", function() setup(error) it("y", print) end)').failed)
  end)

  it("fails a file that exits early, and names the spec", function()
    local counts, output =
      count('it("leaves", function() require("luv").kill(require("luv").os_getpid(), 9) end)')
    assert.equal(1, counts.failed)
    assert.matches("ended with status 137 in: leaves", output)
  end)
end)

describe("a whole run #plain", function()
  it("fails if no spec ran, even where skips are allowed", function()
    assert.matches("No spec ran", tally.objection({ passed = 0, failed = 0, skipped = 3 }, true))
  end)

  it("fails on a skip, unless skips are allowed", function()
    local totals = { passed = 5, failed = 0, skipped = 1 }
    assert.matches("skipped", tally.objection(totals, false))
    assert.is_nil(tally.objection(totals, true))
  end)
end)

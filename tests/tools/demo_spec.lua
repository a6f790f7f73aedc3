local files = require("tests.support.files")
local install = require("tests.support.install")
local needs = require("tests.support.needs")
local process = require("tests.support.process")
local terminals = require("tests.support.terminal")

describe("the demo #plain", function()
  local temporary

  before_each(function()
    needs.program("sshd")
    temporary = files.shared_directory()
  end)

  local function assert_nothing_left()
    assert.same({}, files.list(temporary))
    process.wait_until(function()
      return process.run({ "pgrep", "--runstates", "D,R,S", "sshd" }).stdout == ""
    end, "sshd to end")
  end

  local function assert_runs(command)
    local output = process.check(command, { env = { TMPDIR = temporary } })
    assert.matches("on web2:\n  app 1.0 is up\nFinished on web3:\n  app 2.0 is up", output, 1, true)
    assert_nothing_left()
  end

  it("ships a release, and rolls one host back", function()
    assert_runs("tools/demo")
  end)

  it("needs no root", function()
    require("tests.support.accounts").add("visitor", "sh")
    -- A copy, because the checkout may be where only root can read.
    local checkout = files.directory()
    process.check({ "cp", "-R", "tools", "plans", checkout })
    install(checkout .. "/build")
    local visitor = "setpriv --reuid visitor --regid visitor --clear-groups"
    assert_runs(("cd %s && %s tools/demo"):format(checkout, visitor))
  end)

  it("leaves nothing behind after Ctrl-C", function()
    local terminal <close> = terminals.start({ "tools/demo" }, { env = { TMPDIR = temporary } })
    terminal:wait_for("moonherd plan run")
    terminal:press("C-c")
    assert.equal(130, terminal:wait())
    assert_nothing_left()
  end)
end)

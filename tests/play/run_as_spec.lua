local files = require("tests.support.files")
local fleets = require("tests.support.fleet")
local process = require("tests.support.process")
local std = require("moonherd.stdlib")

describe("a run_as user #plain", function()
  local fleet, herd, h1

  setup(function()
    fleet = fleets.start({ hosts = 2 })
    herd = fleet:herd({ ["sudo-password"] = fleet.password })
    h1 = herd.get_target("h1")
  end)

  teardown(function()
    if herd then
      herd.close()
    end
  end)

  local function try_as_newcomer(first)
    local file = std.file(files.shared_directory() .. "/conf", { content = "x" })
    local block = {
      { file, notify = "restart" },
      std.command("true", { watch = file }),
      { "id", read_only = true },
    }
    return herd.dry_run(function()
      return herd.play({
        targets = "h1",
        run_as = "root",
        gather_facts = "never",
        catch_errors = true,
        tasks = { first, { block = block, run_as = "newcomer" } },
        handlers = { { name = "restart", "true" } },
      }).hosts.h1
    end)
  end

  it("need not exist in a dry run that may have made it", function()
    local tried = try_as_newcomer(std.user("newcomer"))
    assert.same({ "ok", 3, 2 }, { tried.status, tried.changed, tried.skipped })
    assert.is_true(tried.resources[2].uncertain)
    assert.equal("ok", try_as_newcomer("useradd newcomer").status)
  end)

  it("must exist in a dry run that cannot have made it", function()
    local tried = try_as_newcomer(std.file(files.shared_directory() .. "/other", { content = "" }))
    assert.matches("newcomer", tried.error.msg)
  end)

  local CHANGES = {
    ["a resource"] = function()
      h1:apply(std.user("shop", { uid = 4321 }), { run_as = "root" })
      h1:run_command("true", { run_as = "shop" })
      h1:apply(std.user("shop", { absent = true }), { run_as = "root" })
    end,
    ["a command on another target of the machine"] = function()
      herd.run_command("usermod -l store shop && userdel store", "h2", { run_as = "root" })
    end,
    ["a command on another transport"] = function()
      herd.run_command("userdel shop", "localhost")
    end,
  }
  for name, change in pairs(CHANGES) do
    it("is not held by its idle runner against " .. name, function()
      process.check("useradd --no-log-init -r -N shop")
      assert.equal("shop", h1:run_command("id -un", { run_as = "shop" }).text)
      change()
      assert.not_equal(0, process.run("id shop").status)
    end)
  end
end)

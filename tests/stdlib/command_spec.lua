local files = require("tests.support.files")
local herd = require("moonherd")
local needs = require("tests.support.needs")
local process = require("tests.support.process")
local resources = require("tests.support.resources")
local std = require("moonherd.stdlib")

local HOSTILE = resources.HOSTILE
local apply, failure = resources.apply, resources.failure

local target, dir

setup(function()
  target = resources.localhost()
end)

before_each(function()
  dir = files.directory()
end)

describe("std.command #plain", function()
  it("goes through its life", function()
    local path = dir .. "/" .. HOSTILE
    resources.lifecycle(target, {
      resource = std.command(
        { "touch", "--", HOSTILE },
        { cwd = dir, creates = path, on_destroy = { "rm", path } }
      ),
      snapshot = function()
        return resources.snapshot(dir)
      end,
      absent = function()
        assert.same({}, files.list(dir))
      end,
      present = function()
        assert.same({ HOSTILE }, files.list(dir))
      end,
      drifts = {
        function()
          os.remove(path)
        end,
      },
    })
  end)

  it("runs as its guards and what it watches say", function()
    local conf = std.file(dir .. "/conf", { content = "1" })
    local list = {
      std.command("true"),
      std.command("true", { unless = "true" }),
      std.command("true", { unless = "no-such-program" }),
      std.command("true", { only_if = "false" }),
      std.command("true", { only_if = 'test "$A" = 1', env_vars = { A = 1 } }),
      conf,
      std.command("true", { watch = { conf } }),
    }
    local guarded = "changed unchanged changed unchanged changed "
    assert.equal(guarded .. "changed changed", resources.statuses(apply(target, list)))
    assert.equal(guarded .. "unchanged unchanged", resources.statuses(apply(target, list)))
  end)

  it("says why it failed, unless that may hold a secret", function()
    local message = failure(target, std.command("false; echo broken >&2; exit 3", { name = "it" }))
    assert.equal("command it: the change ended with exit code 3: broken", message)
    local secret = std.command("echo " .. herd.sensitive("hunter2") .. "; exit 1")
    assert.is_nil(herd.json.encode(target:apply(secret, { catch_errors = true })):find("hunter2"))
  end)

  for _, shell in ipairs({ "dash", "bash", "mksh", "busybox" }) do
    it("fails if only_if cannot run, and not if it says no, in " .. shell, function()
      local bin = files.directory()
      process.check({ "ln", "-s", needs.program(shell), bin .. "/sh" })
      local host = resources.behind(("env PATH=%s:/usr/bin"):format(bin))
      for _, guard in ipairs({
        "nosuch -t",
        { "nosuch" },
        "nosuch >/dev/null 2>&1",
        "nosuch | grep -q x",
        "command -v sh && nosuch",
        "/etc/passwd",
        "if then",
        "sh -c 'kill -9 $$'",
      }) do
        assert.matches(
          "only_if could not run",
          failure(host, std.command("true", { only_if = guard }))
        )
      end
      assert.is_false(apply(host, {
        std.command("true", { only_if = "command -v nosuch" }),
        std.command("true", { only_if = "type nosuch >/dev/null 2>&1 && nosuch" }),
        std.command("true", { only_if = "grep -q x /nosuch" }),
        std.command("true", { only_if = "echo 'pod: not found' >&2; false" }),
      }).changed)
    end)
  end

  it("judges a guard in its own turn, which in a dry run is uncertain", function()
    local guarded = std.command("true", { only_if = "true", cwd = dir .. "/new" })
    assert.matches("/new", failure(target, guarded))
    local list = { std.directory(dir .. "/new"), guarded }
    assert.is_true(apply(target, list, { noop = true }).resources[2].uncertain)
    assert.equal("changed changed", resources.statuses(apply(target, list)))
  end)
end)

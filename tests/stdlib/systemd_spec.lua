local files = require("tests.support.files")
local resources = require("tests.support.resources")
local std = require("moonherd.stdlib")
local systemd = require("tests.support.systemd")

local apply, failure, statuses = resources.apply, resources.failure, resources.statuses

local UNIT =
  "[Service]\nExecStart=/bin/sleep %d\nExecReload=/bin/touch /opt/reloaded\n[Install]\nWantedBy=multi-user.target\n"

describe("on a host with systemd and apt #plain", function()
  local host, target

  local function installed()
    return host:sh(
      [[dpkg-query -W -f '${db:Status-Status} ${Package}=${Version}\n' | sed -n 's/^installed //p' | xargs]]
    )
  end

  setup(function()
    host = systemd.start()
    target = host.target
    host:publish({
      { "tool", "1.0" },
      { "tool", "2.0" },
      { "lib", "1", Provides = "virtual" },
      { "app", "1", { ["etc/systemd/system/app.service"] = UNIT:format(999) }, Depends = "lib" },
    })
  end)

  teardown(function()
    if host then
      host:stop()
    end
  end)

  it("std.package goes through its life, starting with no lists", function()
    resources.lifecycle(target, {
      resource = std.package("tool", { version = "1.0" }),
      snapshot = function()
        return resources.snapshot(host.root .. "/var", host.root .. "/opt")
      end,
      absent = function()
        assert.equal("", installed())
      end,
      present = function()
        assert.equal("1.0", files.read(host.root .. "/opt/tool"))
      end,
      drifts = {
        function()
          host:sh("apt-get -qy install tool=2.0")
        end,
      },
    })
  end)

  it("std.package fails as one, and for a name that is only provided", function()
    local result = target:apply(
      { std.package("tool"), std.package("none") },
      { catch_errors = true }
    )
    assert.equal("failed failed", statuses(result))
    assert.matches("Unable to locate package none", result.error.msg)
    assert.equal("", installed())
    assert.matches("not installed after all", failure(target, std.package("virtual")))
  end)

  it("a stack removes the package and the service that it brought, and no other", function()
    host:sh("apt-get -q update; apt-get -qy install lib")
    local stack = target.runtime:enter(require("moonherd").stack, {
      name = "site",
      declare = function(stack)
        local on = { on = target }
        stack:add("lib", std.package("lib"), on)
        stack:add("app", std.package("app"), on)
        stack:add("service", std.service("app", { running = true, enabled = true }), on)
      end,
    })
    assert.same({ create = 3 }, stack:up().counts)
    assert.same({ "app=1 lib=1", "active" }, { installed(), host:sh("systemctl is-active app") })
    assert.is_false(stack:up({ refresh = true }).changed)
    assert.same({ delete = 3 }, stack:destroy().counts)
    assert.same({ "lib=1", "inactive" }, { installed(), host:sh("systemctl is-active app || :") })
    assert.equal("", host:sh("find /etc/systemd/system -type l -name app.service"))
    host:sh("dpkg --purge app lib")
  end)

  it("installs neighbours in one transaction, and then starts what they brought", function()
    local function transactions()
      return tonumber(host:sh("grep -c ^Start-Date /var/log/apt/history.log"))
    end
    local list = {
      std.package("tool"),
      std.package("lib"),
      std.package("app"),
      std.service("app", { running = true }),
    }
    local before, predicted = transactions(), apply(target, list, { noop = true })
    assert.is_true(predicted.resources[4].uncertain)
    assert.equal(statuses(predicted), statuses(apply(target, list)))
    assert.equal(before + 1, transactions())
    assert.same(
      { "app=1 lib=1 tool=2.0", "active" },
      { installed(), host:sh("systemctl is-active app") }
    )
    assert.is_false(apply(target, list).changed)
  end)

  it("std.package removes nothing that was not named", function()
    assert.matches("app depends on lib", failure(target, std.package("lib", { absent = true })))
    assert.equal("app=1 lib=1 tool=2.0", installed())
  end)

  it("gives its facts", function()
    local facts = target.runtime:enter(require("moonherd").facts, target)[target.name]
    assert.same({ "systemd", "apt" }, { facts.init_system, facts.package_manager })
  end)
end)

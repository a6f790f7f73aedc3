local files = require("tests.support.files")
local testing = require("moonherd.testing")

describe("plans/kernel_upgrade.lua", function()
  local OLD, NEW = "6.1.0-27-amd64", "6.1.0-28-amd64"
  local HEALTH = "systemctl is-system-running --wait"
  local fleet, hosts

  ---Hosts with a boot loader, which are healthy on any kernel but their `bad` one.
  before_each(function()
    fleet, hosts = testing.fleet({ targets = { "web1", "web2", "web3", "web4", "web5" } }), {}
    for i = 1, 5 do
      hosts["web" .. i] = { running = OLD, default = OLD, in_service = true }
    end
    local function allow(action, subject, act)
      return fleet:allow(action, subject):returns(function(call)
        return act(hosts[call.target.name], call)
      end)
    end
    allow("run_command", "uname -r", function(host)
      return host.running .. "\n"
    end)
    allow("run_command", { "apt-get", "install", "-y", "linux-image-" .. NEW }, function(host)
      host.installed = true
    end):with({ env_vars = { DEBIAN_FRONTEND = "noninteractive" } })
    allow("run_command", testing.matching("grub%-probe"), function(host, call)
      local tool, release = call.subject:match("(%S+) (%S+)$")
      assert(release == OLD or host.installed, "chose a kernel that is not there")
      host[tool == "grub-reboot" and "once" or "default"] = release
    end)
    allow("reboot", nil, function(host)
      assert(not host.in_service, "rebooted a host that is in service")
      host.running, host.once = host.once or host.default, nil
    end):takes(90)
    allow("run_command", "lb-drain", function(host)
      host.in_service = false
    end)
    allow("run_command", testing.matching("^systemctl is"), function(host, call)
      local healthy = host.bad ~= host.running and host.bad ~= "any"
      host.in_service = host.in_service or healthy and call.subject == HEALTH .. " && lb-undrain"
      return { exit_code = healthy and 0 or 1 }
    end)
  end)

  after_each(function()
    fleet:close()
  end)

  local function upgrade()
    return fleet:run_plan(
      files.root .. "/plans/kernel_upgrade.lua",
      { targets = "all", release = NEW }
    )
  end

  local function calls(test)
    return require("moonherd.base.tables").filter(fleet.calls, test)
  end

  it("upgrades a canary and then a quarter at a time, with a soak between", function()
    fleet
      :expect("run_command", testing.matching("grub%-set%-default " .. NEW:gsub("%p", "%%%0")))
      :on("all")
      :times(1)
    assert.is_true(assert(upgrade()).ok)
    for _, host in pairs(hosts) do
      assert.same({ NEW, true }, { host.running, host.in_service })
    end
    local reboots = calls(function(call)
      return call.action == "reboot"
    end)
    assert.equal(5, #reboots)
    assert.same({ "web1", 0 }, { reboots[1].target.name, reboots[1].time })
    assert.same({ "web2", 90 + 300 }, { reboots[2].target.name, reboots[2].time })
  end)

  it("rolls an unhealthy canary back, and touches no other host", function()
    hosts.web1.bad = NEW
    local _, err = upgrade()
    assert.equal("moonherd/play-failure", err.kind)
    assert.same(
      { OLD, OLD, true },
      { hosts.web1.running, hosts.web1.default, hosts.web1.in_service }
    )
    assert.equal("never_started", err.details.recap.hosts.web2.status)
    assert.same(
      {},
      calls(function(call)
        return call.target.name ~= "web1"
      end)
    )
  end)

  it("keeps a host out of service that is unwell on both kernels", function()
    hosts.web1.bad = "any"
    assert.is_nil((upgrade()))
    assert.is_false(hosts.web1.in_service)
  end)

  it("only asks a host that is on the release already", function()
    hosts.web3.running = NEW
    assert.is_true(assert(upgrade()).ok)
    assert.equal(1, #calls(function(call)
      return call.target.name == "web3"
    end))
    assert.same({ NEW, NEW }, { hosts.web4.running, hosts.web4.default })
  end)

  it("only looks in a dry run", function()
    fleet:run(function(herd)
      return herd.run_plan(
        files.root .. "/plans/kernel_upgrade.lua",
        "all",
        { release = NEW },
        { noop = true }
      )
    end)
    assert.equal(5, #fleet.calls)
    assert.equal("uname -r", fleet.calls[5].subject)
  end)
end)

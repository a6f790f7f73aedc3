---A container that boots systemd, with apt and a repository of its own. It borrows this machine's
---/usr, read-only, so there is no image to fetch; its packages install under /opt.
local files = require("tests.support.files")
local needs = require("tests.support.needs")
local process = require("tests.support.process")
local resources = require("tests.support.resources")

local M = {}

local Container = {}
Container.__index = Container

local ROOT = [[
mkdir -p usr opt root tmp srv/repo etc/apt/apt.conf.d etc/apt/preferences.d etc/apt/sources.list.d \
  var/lib/dpkg/info var/lib/dpkg/updates var/lib/apt/lists/partial var/cache/apt/archives/partial \
  var/log/apt etc/systemd/system
chmod 1777 tmp
for name in bin sbin lib lib64; do ln -s usr/$name $name; done
cp -a /etc/alternatives /etc/passwd /etc/group /etc/os-release etc/
touch var/lib/dpkg/status etc/machine-id
echo 'deb [trusted=yes] file:/srv/repo ./' >etc/apt/sources.list
printf '[Unit]\nRequires=systemd-journald.socket\n' >etc/systemd/system/multi-user.target
printf '[Unit]\n' | tee etc/systemd/system/basic.target >etc/systemd/system/sysinit.target
for target in multi-user basic sysinit; do
  mkdir etc/systemd/system/$target.target.wants
  for unit in /usr/lib/systemd/system/$target.target.wants/*; do
    ln -s /dev/null "etc/systemd/system/$target.target.wants/${unit##*/}"
  done
done
]]

---Runs shell text in it, and gives what that printed, trimmed.
function Container:sh(script)
  local words = { "nsenter", "--all", "--root", "--wd", "--target", self.pid, "sh", "-ec", script }
  return process.check(words):match("^%s*(.-)%s*$")
end

---Adds packages, each `{ name, version, tree?, Field = value }`, to its repository.
function Container:publish(packages)
  for _, package in ipairs(packages) do
    local control = ("Package: %s\nVersion: %s\n"):format(package[1], package[2])
    for field, value in pairs(package) do
      control = control .. (type(field) == "string" and field .. ": " .. value .. "\n" or "")
    end
    local tree = package[3] or { ["opt/" .. package[1]] = package[2] }
    tree["DEBIAN/control"] = control .. "Architecture: all\nMaintainer: none\nDescription: test\n"
    process.check({ "dpkg-deb", "-Znone", "-b", files.directory(tree), self.root .. "/srv/repo" })
  end
  process.check("dpkg-scanpackages -m . >Packages", { cwd = self.root .. "/srv/repo" })
end

---Writes a unit's file, and has systemd read it.
function Container:add_unit(name, text)
  files.write(self.root .. "/etc/systemd/system/" .. name, text)
  self:sh("systemctl daemon-reload")
end

---The value of one of a unit's properties.
function Container:show(unit, property)
  return self:sh(process.quote({ "systemctl", "show", "--value", "-p", property, unit }))
end

function Container:await(unit, substate)
  process.wait_until(function()
    return self:show(unit, "SubState") == substate
  end, unit .. " to be " .. substate)
end

function Container:stop()
  process.check(self.podman .. " rm --force --time 0 " .. self.id)
end

---@param root string
---@param arguments string What `podman run` gets last, with %s for the root.
local function boot(root, arguments)
  local self = setmetatable({ root = root, env = require("tests.support.podman")() }, Container)
  self.podman = process.quote(process.argv({ needs.program("podman") }, { env = self.env }))
  local run = " run -d --network none --systemd always " .. arguments:format(root)
  self.id = process.check(self.podman .. run):match("%x+")
  self.pid = process.check(self.podman .. " inspect -f {{.State.Pid}} " .. self.id):match("%d+")
  process.wait_until(function()
    -- A whole Debian has units that cannot work in a container.
    local state = self:sh("systemctl is-system-running 2>&1 || :")
    return state == "running" or state == "degraded"
  end, "systemd to boot")

  self.target = resources.behind(self.podman .. " exec -i " .. self.id)
  return self
end

---Starts it, or skips the spec where it cannot. `target` reaches it, and so does the command, as
---podman://`id` with the variables of `env`.
function M.start()
  needs.root()
  needs.program("/usr/lib/systemd/systemd")
  local root = files.scratch()
  process.check({ "sh", "-ec", ROOT }, { cwd = root })
  return boot(root, "-v /usr:/usr:ro --rootfs %s /usr/lib/systemd/systemd --unit multi-user.target")
end

---Starts a copy of a whole system instead, such as one from tools/debian-root.
---@param original string
function M.start_copy_of(original)
  needs.root()
  local root = files.scratch()
  process.check({ "cp", "-a", original .. "/.", root })
  return boot(root, "--rootfs %s /sbin/init")
end

return M

---Engines that run BusyBox-only containers. Each `run(name, opts)` starts one that sees the
---directory `opts.shared` under its own name. With `opts.bare` it has no /bin/sh.
local files = require("tests.support.files")
local needs = require("tests.support.needs")
local process = require("tests.support.process")
local uv = require("luv")

local M = {}

local ROOT = [[
mkdir -p bin sbin etc tmp root proc sys dev
chmod 1777 tmp
cp "$(command -v busybox)" bin/
chroot . /bin/busybox --install -s /bin
ln -s /bin/busybox sbin/init
printf 'root:x:0:0::/root:/bin/sh\nwww:x:80:80::/:/bin/sh\n' >etc/passwd
echo '::respawn:/bin/sleep 9999' >etc/inittab
]]

local function new_root(opts)
  needs.root()
  needs.program("busybox")
  local root = files.scratch()
  process.check({ "sh", "-ec", ROOT .. (opts.bare and "rm bin/sh" or "") }, { cwd = root })
  return root
end

local function volume(opts)
  return opts.shared and ("-v %s:%s"):format(opts.shared, opts.shared) or ""
end

---Puts programs before all others.
function M.add_to_path(directory)
  uv.os_setenv("PATH", directory .. ":" .. os.getenv("PATH"))
end

function M.podman()
  needs.program("podman")
  for name, value in pairs(require("tests.support.podman")()) do
    uv.os_setenv(name, value)
  end
  return {
    run = function(name, opts)
      local run = "podman run -d --name %s --network none %s --rootfs %s sleep 9999"
      return process.check(run:format(name, volume(opts), new_root(opts))):match("%x+")
    end,
    stop = function(name)
      process.check({ "podman", "stop", "--time=0", name })
    end,
    remove = function(name)
      process.check({ "podman", "rm", "--force", "--time=0", name })
    end,
    config = {},
  }
end

function M.docker()
  needs.root()
  local dockerd = os.getenv("MOONHERD_DOCKERD") or ""
  needs.program(dockerd ~= "" and dockerd or needs.skip("dockerd"))
  M.add_to_path(dockerd:match("^(.*)/sbin/") .. "/bin")
  local home = files.scratch()
  local url = "unix://" .. home .. "/socket"
  local docker = "docker --host=" .. url .. " "
  local daemon =
    "exec %s -H %s --data-root %s/data --storage-driver vfs --bridge none --iptables=false"
  process.start(daemon:format(dockerd, url, home))
  process.wait_until(function()
    return process.run(docker .. "version").status == 0
  end, "dockerd")
  return {
    run = function(name, opts)
      process.check(("tar -C %s -c . | %s import - %s"):format(new_root(opts), docker, name))
      local run = docker .. "run -d --name %s --pull never --network none %s %s sleep 9999"
      return process.check(run:format(name, volume(opts), name)):match("%x+")
    end,
    stop = function(name)
      process.check(docker .. "stop --time=0 " .. name)
    end,
    remove = function(name)
      process.check(docker .. "rm --force " .. name)
    end,
    config = { ["service-url"] = url },
  }
end

local LXD_INSTANCE = [[
mv "$root" rootfs
printf 'architecture: %s\ncreation_date: 1\n' "$(uname -m)" >metadata.yaml
echo "$name" >rootfs/etc/hostname
tar -czf image.tgz metadata.yaml rootfs
lxc image import image.tgz --alias "$name"
lxc init -q "$name" "$name" -c security.privileged=true
[ -z "$shared" ] || lxc config device add "$name" shared disk source="$shared" path="$shared"
lxc start "$name"
]]

function M.lxd()
  needs.root()
  uv.os_setenv("LXD_DIR", files.scratch())
  uv.os_setenv("LXD_CONF", files.scratch())
  process.start({ needs.program("lxd") })
  process.check("lxd waitready -t 50 && lxc storage create pool dir")
  process.check("lxc profile device add default root disk path=/ pool=pool")
  return {
    run = function(name, opts)
      local env = { name = name, root = new_root(opts), shared = opts.shared or "" }
      process.check({ "sh", "-ec", LXD_INSTANCE }, { cwd = files.scratch(), env = env })
    end,
    stop = function(name)
      process.check({ "lxc", "stop", "--force", name })
    end,
    remove = function(name)
      process.check({ "lxc", "delete", "--force", name })
    end,
    config = {},
  }
end

-- Stand-ins written from jls(8) and jexec(8). A jail is a chroot, named in the file of its number.
local JLS = [[
#!/bin/sh
[ "$*" = --libxo=json ] || exit 64
printf '{"__version": "2", "jail-information": {"jail": ['
for file in "${0%/*}"/[0-9]*; do
  [ -f "$file" ] && read -r name root <"$file" || continue
  printf '%s{"jid":%d,"ipv4":"","hostname":"%s","path":"%s"}' "$comma" "${file##*/}" "$name" "$root"
  comma=,
done
echo ']}}'
]]

local JEXEC = [[
#!/bin/sh
[ "$1 $2" = "-l -U" ] && [ $# -ge 5 ] || exit 64
read -r name root <"${0%/*}/$4" || { echo "jexec: jail \"$4\" not found" >&2; exit 1; }
grep -q "^$3:" "$root/etc/passwd" || { echo "jexec: $3: no such user" >&2; exit 1; }
[ "$5" != /bin/sh ] || [ -L "$root$5" ] || { echo "jexec: execvp: $5: No such file or directory" >&2; exit 1; }
user=$3
shift 4
exec env -i PATH=/bin "$(command -v chroot)" --userspec="$user" "$root" "$@"
]]

function M.jail()
  local home, numbers, count = files.directory({ jls = JLS, jexec = JEXEC }), {}, 0
  M.add_to_path(home)
  local function remove(name)
    os.remove(home .. "/" .. numbers[name])
  end
  return {
    run = function(name, opts)
      local root = new_root(opts)
      for _, path in ipairs({ "/dev", "/proc", opts.shared }) do
        process.check({ "mount", "--rbind", path, files.make_directories(root .. path) })
      end
      count = count + 1
      numbers[name] = count
      files.write(home .. "/" .. count, name .. " " .. root .. "\n")
    end,
    stop = remove,
    remove = remove,
    config = {},
  }
end

return M

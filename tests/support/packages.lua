---Makes the spec's sandbox a host with one real package manager and no packages, and builds signed
---repositories for it. Each package holds the file /opt/NAME, with its version in it.
local files = require("tests.support.files")
local needs = require("tests.support.needs")
local process = require("tests.support.process")
local resources = require("tests.support.resources")

local M = {}

---Runs shell text, and gives what it printed, trimmed.
function M.sh(script, ...)
  return process.check({ "sh", "-ec", script, "sh", ... }):match("^%s*(.-)%s*$")
end

local sh = M.sh

local function gpg_key(directory)
  sh(
    [[export GNUPGHOME="$1"; chmod 700 "$1"
      gpg -q --batch --passphrase '' --quick-generate-key "vendor ${1##*/}" rsa2048 sign never
      gpg --armor --export >"$1/public"]],
    directory
  )
  return directory .. "/public"
end

local apt = {
  release = "-1",
  hides = {},
  key = gpg_key,
  reset = [[for directory in /var/lib/dpkg /var/lib/apt /var/cache/apt /etc/apt /etc/dpkg; do
      mount -t tmpfs -o mode=755 tmpfs $directory
    done
    mkdir -p /var/lib/dpkg/info /var/lib/dpkg/updates /var/lib/apt/lists/partial /var/log/apt \
      /var/cache/apt/archives/partial /etc/apt/apt.conf.d /etc/apt/preferences.d /etc/apt/sources.list.d
    : >/var/lib/dpkg/status]],
  list = [[dpkg-query -W -f '${db:Status-Status} ${Package}=${Version}\n' | sed -n 's/^installed //p']],
  index = [[dpkg-scanpackages -m . >Packages
    printf 'Date: %s\nSHA256:\n %s %s Packages\n' "$(date -Ru)" \
      "$(sha256sum <Packages | cut -c-64)" "$(wc -c <Packages)" >Release
    gpg --homedir "$1" --yes --clearsign -o InRelease Release]],
  sources = "/etc/apt/sources.list.d",
  state = { "/etc/apt", "/var/lib/apt", "/var/lib/dpkg" },
}

function apt.build(package, directory)
  local name = package[1]
  local control = ("Package: %s\nVersion: %s-1\n"):format(name, package[2])
  for _, field in ipairs({ "depends", "provides", "conflicts" }) do
    control = control .. (package[field] and field .. ": " .. package[field] .. "\n" or "")
  end
  local tree = files.directory({
    ["opt/" .. name] = package[2],
    ["opt/" .. name .. ".conf"] = "",
    ["DEBIAN/conffiles"] = package.configured and "/opt/" .. name .. ".conf\n" or nil,
    ["DEBIAN/control"] = control .. "Architecture: all\nMaintainer: none\nDescription: test\n",
  })
  local file = ("%s/%s_%s.deb"):format(directory, name, package[2])
  process.check({ "dpkg-deb", "-Znone", "-b", tree, file })
  return file
end

local dnf = {
  release = "-1",
  hides = { "apt-get" },
  key = gpg_key,
  reset = [[rm -rf /var/lib/rpm /var/lib/dnf /var/cache/dnf /etc/yum.repos.d /etc/pki/rpm-gpg /etc/dnf/plugins
    mkdir -p /etc/rpm /etc/dnf/plugins
    echo '%_dbpath /var/lib/rpm' >/etc/rpm/macros
    echo 9 >/etc/dnf/vars/releasever
    printf '[main]\nenabled=1\nlocklist=/etc/dnf/plugins/versionlock.list\n' >/etc/dnf/plugins/versionlock.conf
    : >/etc/dnf/plugins/versionlock.list
    rpm --initdb]],
  list = [[rpm -qa --qf '%{NAME}=%{VERSION}-%{RELEASE}\n' | sed /^gpg-pubkey/d]],
  index = "createrepo_c -q .",
  sources = "/etc/yum.repos.d",
  state = { "/etc/yum.repos.d", "/etc/pki/rpm-gpg" },
}

function dnf.build(package, directory, keys)
  local name = package[1]
  local spec = ("Name: %s\nVersion: %s\n"):format(name, package[2])
  local tags = {
    depends = "Requires",
    provides = "Provides",
    conflicts = "Obsoletes",
    epoch = "Epoch",
  }
  for field, tag in pairs(tags) do
    spec = spec .. (package[field] and tag .. ": " .. package[field] .. "\n" or "")
  end
  local work = files.directory({
    spec = spec .. [[
Release: 1
Summary: test
License: none
BuildArch: noarch
AutoReqProv: no
%description
%install
mkdir -p %{buildroot}/opt
printf %{version} >%{buildroot}/opt/%{name}
%files
/opt/%{name}
]],
  })
  local file = ("%s/%s-%s.rpm"):format(directory, name, package[2])
  sh(
    [[rpmbuild --quiet -bb -D "_topdir $1" -D '__os_install_post %{nil}' "$1/spec"
      mv "$1"/RPMS/noarch/*.rpm "$2"
      rpmsign --addsign -D "_gpg_path $3" -D '_gpg_name vendor' -D "__gpg $(command -v gpg)" "$2"]],
    work,
    file,
    keys
  )
  return file
end

---Defines `segment FILE...`, a gzipped tar without its end, and `sign KEYS FILE`, as abuild has them.
local APK_SIGNING = [[
segment() { tar -b1 --format=ustar -c "$@" | head -c -1024 | gzip; }
sign() {
  openssl dgst -sha256 -sign "$1/private" -out .SIGN.RSA256.vendor.rsa.pub "$2"
  segment .SIGN.RSA256.vendor.rsa.pub | cat - "$2"
}
]]

local apk = {
  release = "-r0",
  hides = { "apt-get", "dnf", "yum" },
  reset = [[rm -rf /etc/apk /var/cache/apk; mkdir -p /etc/apk/keys /var/cache/apk
    mkdir -p /run/lib/upper /run/lib/work
    [ -e /run/lib/upper/apk ] ||
      mount -t overlay -o lowerdir=/usr/lib,upperdir=/run/lib/upper,workdir=/run/lib/work overlay /usr/lib
    rm -rf /lib/apk; apk add -q --initdb]],
  list = [[sed -n 's/^P://p; s/^V://p' /lib/apk/db/installed | paste -d= - -]],
  index = APK_SIGNING .. [[cd "$(apk --print-arch)"
    apk index -q --allow-untrusted -o unsigned *.apk; sign "$1" unsigned >APKINDEX.tar.gz]],
  sources = "/etc/apk/repositories.d",
  state = { "/etc/apk", "/lib/apk/db/installed" },
}

function apk.key(directory)
  sh(
    [[cd "$1"; openssl genrsa -out private; openssl rsa -in private -pubout >vendor.rsa.pub]],
    directory
  )
  return directory .. "/vendor.rsa.pub"
end

function apk.build(package, directory, keys)
  local name = package[1]
  local arch = sh("apk --print-arch")
  local info = ("pkgname = %s\npkgver = %s-r0\narch = %s\nsize = 1\n"):format(
    name,
    package[2],
    arch
  )
  local lines = {
    depends = "depend = %s\n",
    provides = "provides = %s=1\n",
    conflicts = "depend = !%s\n",
  }
  for field, line in pairs(lines) do
    info = info .. (package[field] and line:format(package[field]) or "")
  end
  local file = ("%s/%s/%s-%s-r0.apk"):format(directory, arch, name, package[2])
  sh(
    APK_SIGNING
      .. [[cd "$1"; mkdir -p "${2%/*}"
      tar --format=pax --pax-option="APK-TOOLS.checksum.SHA1:=$(cat opt/* | sha1sum | cut -c-40)" -cz opt >data
      echo "datahash = $(sha256sum <data | cut -c-64)" >>.PKGINFO
      segment .PKGINFO >control
      sign "$3" control | cat - data >"$2"]],
    files.directory({ [".PKGINFO"] = info, ["opt/" .. name] = package[2] }),
    file,
    keys
  )
  return file
end

local Host = {}
Host.__index = Host

---A new repository: `uri`, the path of its public `key`, and the directory of its `keys`.
function Host:repository()
  local keys = files.directory()
  local directory = files.directory()
  sh('chmod 755 "$1"', directory)
  return { uri = directory, keys = keys, key = self.manager.key(keys) }
end

---Adds packages, each `{ name, version, depends?, provides?, conflicts? }`, and gives the last one's file.
function Host:publish(repository, packages)
  local file
  for _, package in ipairs(packages) do
    file = self.manager.build(package, repository.uri, repository.keys)
  end
  sh('cd "$2"\n' .. self.manager.index, repository.keys, repository.uri)
  -- HTTP tells a new index from an old one by whole seconds.
  repository.time = math.max(repository.time or 0, os.time()) + 1
  sh('find "$1" -type f -exec touch -d "@$2" {} +', repository.uri, tostring(repository.time))
  return file
end

---Leaves it without packages or repositories.
function Host:reset()
  sh("rm -rf /var/lib/moonherd; mount -t tmpfs -o mode=755 tmpfs /opt\n" .. self.manager.reset)
end

---Describes all that a change to packages or repositories would alter.
function Host:snapshot()
  return self:installed() .. resources.snapshot("/opt", table.unpack(self.manager.state))
end

---What is installed, as "a=1.0 b=2.0", without the releases.
function Host:installed()
  return (sh(self.manager.list .. " | sort | xargs"):gsub("%-r?%d+", ""))
end

---@param name "apt"|"dnf"|"apk"
function M.host(name)
  needs.root()
  needs.program(name == "apt" and "apt-get" or name)
  local manager = ({ apt = apt, dnf = dnf, apk = apk })[name]
  -- The target sees every program but the managers that would be preferred.
  local bin = files.directory()
  sh('cd "$1"; ln -s /usr/bin/* .; rm -f $2', bin, table.concat(manager.hides, " "))
  if name == "apk" then
    local alpine =
      'cd "$1"; for name in $("$2" --list | grep -vx wget); do ln -sf "$2" $name; done; ln -sf "$3" .'
    sh(alpine, bin, needs.program("busybox"), needs.program("apk"))
  end
  return setmetatable({ manager = manager, target = resources.behind("env PATH=" .. bin) }, Host)
end

return M

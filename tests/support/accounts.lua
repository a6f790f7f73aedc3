---The sandbox's accounts and keys, which all of its fleets share.
local files = require("tests.support.files")
local needs = require("tests.support.needs")
local process = require("tests.support.process")

local M = {}

local keys, homes = {}, {}

---Makes a key pair and gives the private key's path. `options` are more words for ssh-keygen.
function M.new_key(kind, passphrase, options)
  local path = files.scratch() .. "/id_" .. kind
  local argv = { needs.program("ssh-keygen"), "-q", "-t", kind, "-N", passphrase or "", "-f", path }
  options = options or kind == "rsa" and { "-b", "2048" } or {}
  process.check(table.move(options, 1, #options, #argv + 1, argv))
  return path
end

---The one key of this name. Every account accepts the one named "user".
function M.key(name)
  keys[name] = keys[name] or M.new_key("ed25519")
  return keys[name]
end

function M.home(name)
  return homes[name]
end

function M.authorize(name, key)
  files.append(homes[name] .. "/.ssh/authorized_keys", files.read(key .. ".pub"))
end

local ADD = [[
useradd --no-log-init --home-dir "$home" --shell "$shell" \
  --password "$(openssl passwd -6 -salt moonherd "$name-secret")" "$name"
install -d -o "$name" -g "$name" -m 755 "$home" "$home/.ssh"
install -o "$name" -g "$name" -m 600 "$key.pub" "$home/.ssh/authorized_keys"
grep -qxF "$shell" /etc/shells || echo "$shell" >>/etc/shells
]]

---Adds an account whose password is NAME-secret, unless it is there. `shell` is a name or a path.
function M.add(name, shell)
  needs.root()
  if not homes[name] then
    local env = { name = name, home = "/home/" .. name, key = M.key("user") }
    env.shell = needs.program(shell)
    process.check({ "sh", "-ec", ADD }, { env = env })
    homes[name] = env.home
  end
end

---Replaces the extra sudoers lines. `ops` may always run anything, with its password.
function M.sudoers(lines)
  needs.program("sudo")
  local text = "ops ALL=(ALL:ALL) ALL\n" .. table.concat(lines, "\n") .. "\n"
  files.write("/etc/sudoers.d/fleet", text, "440")
end

return M

---Whether a host's key is the one that we know, and what happens when it is not.
local KnownHosts = require("moonherd.transport.ssh.trust.known_hosts")
local algorithms = require("moonherd.transport.ssh.algorithms")
local core = require("moonherd.core.ssh")
local encoding = require("moonherd.transport.ssh.encoding")
local failure = require("moonherd.transport.ssh.failure")
local files = require("moonherd.base.files")
local hash = require("moonherd.core.hash")
local tables = require("moonherd.base.tables")
local text = require("moonherd.base.text")
local uv = require("luv")

local M = {}

local USER_FILES = { "~/.ssh/known_hosts", "~/.ssh/known_hosts2" }
local SYSTEM_FILES = { "/etc/ssh/ssh_known_hosts", "/etc/ssh/ssh_known_hosts2" }
local ACCEPTING = { [false] = true, off = true, ["accept-new"] = true }
local SALT_SIZE = 20

---With more hashed lines than this, a host is looked up by the key that it shows.
local HASHED_SCAN_MAX = 500

---@return table<string, moonherd.KnownHosts>
local function by_path()
  return {}
end

---@param path string
---@return string? stamp nil unless it is a file that we may read.
local function stamp_of(path)
  local stat = uv.fs_access(path, "r") and uv.fs_stat(path)
  if stat and stat.type == "file" then
    return ("%d %d %d"):format(stat.size, stat.mtime.sec, stat.mtime.nsec)
  end
end

---@param route moonherd.SshRoute
---@return string[] paths Of the user's known_hosts files.
function M.user_files(route)
  return tables.map(route.options.userknownhostsfile or USER_FILES, function(path)
    return route:path(path)
  end)
end

---@param route moonherd.SshRoute
---@param afresh boolean? Whether to look for changes on disk.
---@return moonherd.KnownHosts[] sources
---@return moonherd.KnownHosts? own The one that new keys go to, if they are kept.
local function sources_of(route, afresh)
  local cache = route.runtime:part(by_path)
  local options = route.options
  local paths = M.user_files(route)
  local own = paths[1]
  tables.extend(paths, tables.map(options.globalknownhostsfile or SYSTEM_FILES, files.expand))
  local sources = tables.map(paths, function(path)
    if not cache[path] or (afresh and cache[path].stamp ~= stamp_of(path)) then
      local stamp = stamp_of(path)
      cache[path] = KnownHosts.parse(stamp and files.read_text(path) or "", path)
      cache[path].stamp = stamp
    end
    return cache[path]
  end)
  return sources, own ~= "/dev/null" and cache[own] or nil
end

---@param options moonherd.SshOptions
---@return string name What known_hosts calls the host.
local function name_of(options)
  local host = options.hostname:lower()
  return options.hostkeyalias
    or (options.port == 22 and host or ("[%s]:%d"):format(host, options.port))
end

---@param sources moonherd.KnownHosts[]
---@param name string
---@param key string? See `KnownHosts:find`.
---@param scan_max integer? In place of HASHED_SCAN_MAX.
---@return moonherd.KnownHost[]
local function find(sources, name, key, scan_max)
  local found = {}
  for _, source in ipairs(sources) do
    source:find(name, found, #source.hashed > (scan_max or HASHED_SCAN_MAX) and key or nil)
  end
  return found
end

---@param entries moonherd.KnownHost[]
---@param marker string?
---@param key string? Any, if nil.
---@return moonherd.KnownHost?
local function first(entries, marker, key)
  for _, entry in ipairs(entries) do
    if entry.marker == marker and entry.key == (key or entry.key) then
      return entry
    end
  end
end

---@param entries moonherd.KnownHost[]
---@return table<string, true>
local function types_of(entries)
  local types = {}
  for _, entry in ipairs(entries) do
    types[entry.type] = types[entry.type] or not entry.marker or nil
  end
  return types
end

---@param route moonherd.SshRoute
---@return boolean
local function is_checked(route)
  local check = route.settings["host-key-check"]
  local host = route.options.hostname
  if check ~= nil then
    return check
  end
  local is_local = host == "localhost" or host == "::1" or host:find("^127%.%d+%.%d+%.%d+$")
  return not (is_local and route.options.nohostauthenticationforlocalhost)
end

---@param route moonherd.SshRoute
---@return table<string, true> types Of the host's keys that we know.
function M.known_types(route)
  if not is_checked(route) then
    return {}
  end
  return route.known_types or types_of(find((sources_of(route)), name_of(route.options), ""))
end

---@param route moonherd.SshRoute
---@param own moonherd.KnownHosts
---@param blob string
local function remember(route, own, blob)
  local name = name_of(route.options)
  local key = (" %s %s"):format(encoding.key_type(blob), hash.base64_encode(blob))
  own:add(name .. key) -- Not hashed, or each new host would be tried against all those before it.
  if route.options.hashknownhosts then
    local salt = assert(uv.random(SALT_SIZE))
    name = ("|1|%s|%s"):format(
      hash.base64_encode(salt),
      hash.base64_encode(core.hash_host(salt, name))
    )
  end
  uv.fs_mkdir(files.dirname(own.path), files.PRIVATE_DIRECTORY)
  -- Appended, as ssh does it, so that two programs lose none of each other's lines.
  local file <close>, why = io.open(own.path, "a+b")
  if file then
    local is_unended = file:seek("end", -1) and (file:read(1) or "\n") ~= "\n"
    file:seek("end")
    file:write(is_unended and "\n" or "", name, key, "\n")
    why = select(2, file:flush())
  end
  own.stamp = stamp_of(own.path)
  if why then
    route.runtime.events:log(
      "warn",
      ("Could not save the key of %s: %s"):format(route:address(), why)
    )
  end
end

---@param route moonherd.SshRoute
---@param own moonherd.KnownHosts?
---@return string command One that adds the host's key.
local function trusting_command(route, own)
  local options = route.options
  if own and not (options.proxyjump or options.proxycommand or options.hostkeyalias) then
    local scan = text.shell_join({ "ssh-keyscan", "-p", tostring(options.port), options.hostname })
    return scan .. " >> " .. text.shell_quote(own.path)
  end
  local jump = route.settings.proxyjump
  local words = tables.extend({ "ssh" }, jump and { "-J", jump } or {})
  tables.extend(words, { "-p", tostring(options.port), "-l", options.user, options.alias, "true" })
  return text.shell_join(words)
end

---@param entries moonherd.KnownHost[]
---@param key string
---@return boolean listed Raises if it is revoked.
local function is_listed(entries, key)
  local revoked = first(entries, "@revoked", key)
  if revoked then
    failure.raise("HOST_KEY_ERROR", "its host key is revoked at %s:%d", revoked.path, revoked.line)
  end
  return first(entries, nil, key) ~= nil
end

---Raises unless the key can be trusted.
---@param route moonherd.SshRoute
---@param blob string
function M.verify(route, blob)
  local options = route.options
  local key = hash.base64_encode(blob)
  local name = name_of(options)
  local too_short = algorithms.too_short(route, blob)
  if too_short then
    failure.raise("HOST_KEY_ERROR", "its RSA host key %s", too_short)
  elseif not is_checked(route) or is_listed(find((sources_of(route)), name, key, 0), key) then
    return
  end
  local sources, own = sources_of(route, true)
  local entries = find(sources, name)
  local other = first(entries)
  local key_type = encoding.key_type(blob)
  local portless = not (other or options.hostkeyalias) and find(sources, options.hostname, key)
  if is_listed(entries, key) or is_listed(portless or {}, key) then
    return
  elseif first(entries, "@cert-authority") or first(portless or {}, "@cert-authority") then
    failure.raise("NEEDS_OPENSSH", "a certificate authority vouches for it")
  elseif other and not route.known_types and not types_of(entries)[key_type] then
    route.known_types = types_of(entries)
    failure.raise("RECONNECT", "it showed a key of another type than we know")
  end

  local shown = key_type .. " " .. encoding.fingerprint(blob)
  if other then
    failure.raise(
      "HOST_KEY_ERROR",
      "its host key has changed: %s is not the one at %s:%d. Someone may be intercepting the "
        .. "connection. If you expected the change, run: %s",
      shown,
      other.path,
      other.line,
      text.shell_join({ "ssh-keygen", "-f", other.path, "-R", name })
    )
  elseif options.verifyhostkeydns == true then
    failure.raise("NEEDS_OPENSSH", "ssh_config sets VerifyHostKeyDNS")
  elseif route.settings["host-key-check"] or not ACCEPTING[options.stricthostkeychecking] then
    local format = "its host key is not known: %s. If that is the right one, trust it with: %s"
    failure.raise("HOST_KEY_ERROR", format, shown, trusting_command(route, own))
  elseif own then
    remember(route, own, blob)
  end
end

return M

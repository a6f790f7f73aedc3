---One known_hosts file, indexed so that finding a host does not mean reading every line.
local core = require("moonherd.core.ssh")
local hash = require("moonherd.core.hash")
local patterns = require("moonherd.transport.ssh.config.patterns")

local HASH_SIZE = 20

---@class moonherd.KnownHost
---@field path string
---@field line integer
---@field marker "@revoked"|"@cert-authority"|nil
---@field type string
---@field key string In base64.
---@field hosts string[]? Its patterns, if it has wildcards.
---@field record string? Its salt and hash, if it is hashed.

---Hashed entries. Each has a salt of its own, so they can only be tried one by one.
---@class moonherd.HashedHosts
---@field records string? All of theirs, joined.
---@field [integer] moonherd.KnownHost

---@class moonherd.KnownHosts
---@field path string
---@field lines integer
---@field stamp string? Tells whether the file has changed since.
---@field named table<string, moonherd.KnownHost[]>
---@field wild moonherd.KnownHost[]
---@field hashed moonherd.HashedHosts
---@field hashed_by_key table<string, moonherd.HashedHosts>
local KnownHosts = {}
KnownHosts.__index = KnownHosts

---@param index table<string, table>
---@param name string
---@param entry moonherd.KnownHost
local function add_to_index(index, name, entry)
  local entries = index[name] or {}
  index[name] = entries
  entries[#entries + 1] = entry
  entries.records = nil
end

---@param names string
---@return string? record
local function parse_hashed(names)
  local salt, digest = names:match("^|1|([^|]+)|([^|]+)$")
  salt = hash.base64_decode(salt or "") or ""
  digest = hash.base64_decode(digest or "") or ""
  return #salt == HASH_SIZE and #digest == HASH_SIZE and salt .. digest or nil
end

---Takes in the file's next line. One that is broken is skipped, as ssh skips it.
---@param line string
function KnownHosts:add(line)
  self.lines = self.lines + 1
  local marker, start = line:match("^%s*(@%S*)()")
  local names, key_type, key = line:match("^%s*([^#%s]%S*)%s+(%S+)%s+([%w+/]+=*)%f[%s\0]", start)
  if not names or (marker and marker ~= "@revoked" and marker ~= "@cert-authority") then
    return
  end
  local entry = { path = self.path, line = self.lines, marker = marker, type = key_type, key = key }
  if names:find("^|") then
    entry.record = parse_hashed(names)
    if entry.record then
      self.hashed[#self.hashed + 1] = entry
      self.hashed.records = nil
      add_to_index(self.hashed_by_key, key, entry)
    end
  elseif patterns.is_literal(names) then
    for name in names:lower():gmatch("[^,]+") do
      add_to_index(self.named, name, entry)
    end
  else
    entry.hosts = patterns.split(names:lower())
    table.insert(self.wild, entry)
  end
end

---@param text string
---@param path string
---@return moonherd.KnownHosts
function KnownHosts.parse(text, path)
  local self = { path = path, lines = 0, named = {}, wild = {}, hashed = {}, hashed_by_key = {} }
  setmetatable(self, KnownHosts)
  for line in text:gmatch("([^\n]*)\n?") do
    self:add(line)
  end
  return self
end

---@param hashed moonherd.HashedHosts
---@param name string
---@param found moonherd.KnownHost[]
local function find_hashed(hashed, name, found)
  if not hashed.records then
    local records = {}
    for i, entry in ipairs(hashed) do
      records[i] = entry.record
    end
    hashed.records = table.concat(records)
  end
  local index = core.find_hashed(hashed.records, name, 0)
  while index do
    found[#found + 1] = hashed[index]
    index = core.find_hashed(hashed.records, name, index)
  end
end

---Adds the host's entries to `found`.
---@param name string In lower case, and as "[host]:port" unless the port is 22.
---@param found moonherd.KnownHost[]
---@param key string? Of the hashed entries, only those with this key are tried.
function KnownHosts:find(name, found, key)
  local named = self.named[name] or {}
  table.move(named, 1, #named, #found + 1, found)
  for _, entry in ipairs(self.wild) do
    found[#found + 1] = patterns.any(entry.hosts, name) and entry or nil
  end
  local hashed = not key and self.hashed or self.hashed_by_key[key]
  if hashed and hashed[1] then
    find_hashed(hashed, name, found)
  end
end

return KnownHosts

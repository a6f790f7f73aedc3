---A host's connection settings: how they are checked, and how their secrets are kept.
local data = require("moonherd.project.data")
local json = require("moonherd.core.json")
local options = require("moonherd.schema.options")
local redact = require("moonherd.secrets.redact")
local secret_names = require("moonherd.secrets.names")
local sensitive = require("moonherd.secrets.sensitive")
local suggest = require("moonherd.base.suggest")
local tables = require("moonherd.base.tables")
local walk = require("moonherd.secrets.walk")

local M = {}

---@class moonherd.PoolConnection
---@field host string? By default the host's name.
---@field user string? For SSH, by default root.
---@field port integer? For SSH, by default 22.
---@field password (string|moonherd.Sensitive|table)? Text, which is encrypted, or a plugin reference.
---@field private_key (string|moonherd.Sensitive|table)? A path, or the key itself as for `password`.
---@field config table? More settings, as under an inventory's `config`.
---@field inventory boolean? Connect as the inventory's target of the same name does.
---@field location string? With `inventory`, where that target must be, such as "ssh://10.0.0.1:22".

M.IPV6 = "^%x*:%x*:[%x:.]*$"

local ADDRESS = options.kind("a host name or an IP address, without a user or port", function(value)
  return type(value) == "string" and (value:find("^[%w_.-]*$") or value:find(M.IPV6))
end)
local CREDENTIAL = options.kind("text or a plugin reference", function(value)
  return options.text.accepts(value) or type(value) == "table" and (value._plugin or value._stored)
end)
local FIELDS = {
  host = ADDRESS,
  user = options.string,
  port = options.kind("a number from 1 to 65535", function(value)
    return math.type(value) == "integer" and value >= 0 and value <= 65535
  end),
  password = CREDENTIAL,
  private_key = CREDENTIAL,
  config = options.table,
  inventory = options.boolean,
  location = options.string,
}
local ORDER =
  { "host", "user", "port", "password", "private_key", "config", "inventory", "location" }

---@param name any
---@param value any
---@return string? complaint
function M.check_field(name, value)
  if not FIELDS[name] then
    return ("unknown connection setting '%s'.%s"):format(name, suggest.hint(name, FIELDS))
  elseif not FIELDS[name].accepts(value) then
    return ("the connection's %s must be %s"):format(name, FIELDS[name].name)
  end
end

---An empty field changes nothing, and "-" clears one.
---@param name string The host's.
---@param changes moonherd.PoolConnection
---@param old moonherd.PoolConnection?
---@return moonherd.PoolConnection
function M.complete(name, changes, old)
  local connection = tables.merge(old)
  for field, value in pairs(changes) do
    local plain = sensitive.unwrap(value)
    if plain == "-" or plain == false then
      connection[field] = nil
    elseif field == "config" then
      connection.config = data.merge(connection.config or {}, value)
    elseif plain ~= "" and plain ~= 0 then
      connection[field] = value
    end
  end
  local is_ssh = (connection.config and connection.config.transport or "ssh") == "ssh"
  local defaults = tables.merge({ host = name }, is_ssh and { user = "root", port = 22 } or nil)
  return connection.inventory and connection or tables.merge(defaults, connection)
end

---@param value any
---@return boolean hidden Whether it stands for a secret that the pool has.
local function is_hidden(value)
  return type(value) == "table" and (value._sealed or value._stored) ~= nil
end

---@param key any
---@param value any
---@param is_named boolean Whether its name, or one above it, is a secret's.
---@return boolean
local function is_secret(key, value, is_named)
  if type(value) ~= "string" then
    return sensitive.is(value) or is_hidden(value) or is_named and type(value) == "number"
  elseif key == "private_key" or key == "private-key" then
    return (value:find("\n") or value:find("PRIVATE KEY")) ~= nil -- Else it is a path.
  end
  return is_named or value:find("://", 1, true) ~= nil and redact.text(value) ~= value
end

---Copies a connection, with `replace(value, path)` for each secret, in whatever form it is.
---@async
---@param connection moonherd.PoolConnection
---@param replace async fun(value: any, path: any[]): any
---@return table
local function map_secrets(connection, replace)
  ---@async
  ---@param parent { path: any[], is_secret: boolean?, is_reference: boolean? }
  local function visit(value, key, parent)
    -- A reference only says where a secret is, but its default is one.
    local inherits = parent.is_secret and (not parent.is_reference or key == "default")
    local is_named = inherits or secret_names.mentions_secret(key)
    local path = tables.extend(tables.merge(parent.path), { key })
    if is_secret(key, value, is_named) then
      return replace(value, path)
    end
    local is_reference = type(value) == "table" and value._plugin
    return nil,
      { path = path, is_secret = is_named or key == "private_key", is_reference = is_reference }
  end
  return walk.map_within(connection, visit, { path = {} })
end

---@async
---@param connection moonherd.PoolConnection
---@return boolean has_secrets
function M.has_secrets(connection)
  local found = false
  map_secrets(connection, function(value)
    found = found or not is_hidden(value)
    return value
  end)
  return found
end

---@param stored { _sealed: string, is_number: boolean? }
---@param cipher moonherd.StoreCipher
---@return string|number
local function plain_of(stored, cipher)
  local text = cipher:open(stored._sealed)
  return stored.is_number and tonumber(text) or text
end

---@param tree any
---@param path any[]
---@return any value nil if the path leads nowhere.
local function value_at(tree, path)
  for _, key in ipairs(path) do
    tree = type(tree) == "table" and tree[key] or nil
  end
  return tree
end

---Encrypts the secrets. One that is `{ _stored = true }`, or as it was, keeps its old ciphertext.
---@async
---@param connection moonherd.PoolConnection
---@param old moonherd.PoolConnection? As stored.
---@param cipher moonherd.StoreCipher? Needed if what is new in it `has_secrets`.
---@return moonherd.PoolConnection sealed
---@return string? missing The path of a `_stored` secret that is not.
function M.seal(connection, old, cipher)
  local missing
  local sealed = map_secrets(connection, function(value, path)
    local before = value_at(old, path)
    if is_hidden(value) or not cipher then
      local is_there = before and (is_hidden(before) or type(before) ~= "table")
      missing = not is_there and table.concat(path, ".") or missing
      return before or walk.OMIT
    end
    local plain = sensitive.reveal(value)
    return is_hidden(before) and plain_of(before, cipher) == plain and before
      or { _sealed = cipher:seal(tostring(plain)), is_number = type(plain) == "number" or nil }
  end)
  return sealed, missing
end

---@async
---@param connection moonherd.PoolConnection As stored. A URL is in the clear if its secret became known later.
---@param store moonherd.Store
---@return moonherd.PoolConnection connection With Sensitive values.
function M.open(connection, store)
  return map_secrets(connection, function(value)
    return sensitive.new(is_hidden(value) and plain_of(value, store:secrets()) or value)
  end)
end

---@async
---@param connection moonherd.PoolConnection
---@return moonherd.PoolConnection masked With a stand-in for each secret, to check the rest by.
function M.mask(connection)
  return map_secrets(connection, function()
    return sensitive.new("")
  end)
end

---@async
---@param connection moonherd.PoolConnection As stored.
---@param exported moonherd.ExportedSecrets? With it, each secret also has its `encrypted` form.
---@return moonherd.PoolConnection shown With `{ _stored = true }` for each secret.
function M.conceal(connection, exported)
  ---@async
  local shown = map_secrets(connection, function(value)
    if exported and is_hidden(value) then
      local encrypted = exported:from_stored(value._sealed)
      return { _stored = true, encrypted = encrypted, is_number = value.is_number }
    end
    return { _stored = true }
  end)
  return json.object(
    shown,
    tables.filter(ORDER, function(field)
      return shown[field] ~= nil
    end)
  )
end

---Decrypts the secrets of an export. One that the pool still has stays as it is, and needs no key.
---@async
---@param connection moonherd.PoolConnection
---@param old moonherd.PoolConnection? As stored.
---@param exported moonherd.ExportedSecrets
---@return moonherd.PoolConnection
function M.import(connection, old, exported)
  ---@async
  return map_secrets(connection, function(value, path)
    if not (is_hidden(value) and value.encrypted) then
      return value
    end
    local before = value_at(old, path)
    if is_hidden(before) and exported:from_stored(before._sealed) == value.encrypted then
      return value
    end
    local text = exported:open(value.encrypted)
    return sensitive.new(value.is_number and tonumber(text) or text)
  end)
end

return M

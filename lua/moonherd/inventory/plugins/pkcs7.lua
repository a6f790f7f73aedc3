---Secrets kept in the inventory as `ENC[PKCS7,...]`, as hiera-eyaml and Bolt write them.
local crypto = require("moonherd.core.crypto")
local files = require("moonherd.base.files")
local hash = require("moonherd.core.hash")
local support = require("moonherd.inventory.plugins.support")

local PUBLIC = tonumber("644", 8)

---@type moonherd.BuiltInPlugin
local M = {
  options = {
    private_key = support.PATH,
    public_key = support.PATH,
    keysize = { scalar = "positive", default = 2048 },
    encrypted_value = support.TEXT,
    plaintext_value = support.TEXT,
    force = support.BOOLEAN,
  },
  secret = true,
}

---@param runtime moonherd.Runtime
---@param arguments table
---@param key "private_key"|"public_key"
---@return string path
local function path_of(runtime, arguments, key)
  return arguments[key] or files.join(runtime.project.directory, "keys", key .. ".pkcs7.pem")
end

---@param runtime moonherd.Runtime
---@param arguments table
---@param key "private_key"|"public_key"
---@return string pem
local function read_key(runtime, arguments, key)
  local path = path_of(runtime, arguments, key)
  if not files.kind(path) then
    support.fail("there is no key at %s. 'moonherd secret createkeys' makes a new pair", path)
  end
  return files.read_text(path)
end

function M.secret_encrypt(runtime, arguments)
  local plain = support.need(arguments, "plaintext_value")
  local der, why = crypto.pkcs7_encrypt(plain, read_key(runtime, arguments, "public_key"))
  return ("ENC[PKCS7,%s]"):format(hash.base64_encode(der or support.fail("%s", why)))
end

function M.secret_decrypt(runtime, arguments)
  local text = support.need(arguments, "encrypted_value"):gsub("%s", "")
  local der = hash.base64_decode(
    text:match("^ENC%[PKCS7,(.*)%]$") or text:match("^ENC%[(.*)%]$") or "?"
  ) or support.fail("the encrypted value is not of the form ENC[PKCS7,<base64>]")
  local plain, why = crypto.pkcs7_decrypt(
    der,
    read_key(runtime, arguments, "private_key"),
    read_key(runtime, arguments, "public_key")
  )
  return plain or support.fail("the value cannot be decrypted with these keys: %s", why)
end

M.resolve_reference = M.secret_decrypt

function M.secret_createkeys(runtime, arguments)
  local private = path_of(runtime, arguments, "private_key")
  local public = path_of(runtime, arguments, "public_key")
  for _, path in ipairs(arguments.force and {} or { private, public }) do
    if files.kind(path) then
      support.fail("%s exists. --force replaces the keys, and what they encrypted is lost", path)
    end
  end
  local key, certificate = crypto.pkcs7_create_keys(arguments.keysize)
  files.make_directories(files.dirname(private))
  files.make_directories(files.dirname(public))
  files.write(private, key, files.PRIVATE_FILE)
  files.write(public, certificate, PUBLIC)
  return ("Created %s and %s"):format(private, public)
end

return M

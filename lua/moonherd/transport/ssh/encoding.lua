---SSH's strings, numbers and public keys.
local hash = require("moonherd.core.hash")

local M = {}

---Ends the name of a certificate's type, and of its signature's algorithm.
M.CERTIFICATE = "%-cert%-v01@openssh%.com$"

---@param ... string
---@return string bytes Each, after its length.
function M.strings(...)
  return (">s4"):rep(select("#", ...)):pack(...)
end

---@param bytes string A big-endian number that is not negative.
---@return string
function M.mpint(bytes)
  return (bytes:gsub("^\0+", ""):gsub("^[\128-\255]", "\0%0"))
end

---`string.unpack` that gives nothing for bytes that are cut short.
---@param format string
---@param bytes string
---@param position integer?
---@return any ...
function M.unpack(format, bytes, position)
  local values = table.pack(pcall(string.unpack, ">" .. format, bytes, position))
  return table.unpack(values, 2, values[1] and values.n or 1)
end

---@param blob string A public key or a certificate.
---@return string type Such as "ssh-ed25519".
function M.key_type(blob)
  return M.unpack("s4", blob) or ""
end

---@param blob string
---@return string blob The key itself, if that was a certificate for one.
function M.plain_key(blob)
  local name, is_certificate = M.key_type(blob):gsub(M.CERTIFICATE, "")
  local _, _, first, second = M.unpack("s4s4s4s4", blob)
  if is_certificate == 1 and name == "ssh-ed25519" then
    first = select(3, M.unpack("s4s4s4", blob))
    return first and M.strings(name, first) or blob
  end
  return is_certificate == 1 and second and M.strings(name, first, second) or blob
end

---@param line string As in a `.pub` file.
---@return string? blob
function M.parse_public(line)
  local name, text = line:match("^%s*(%S+)%s+(%S+)")
  local blob = text and hash.base64_decode(text)
  return blob and M.key_type(blob) == name and blob or nil
end

---@param blob string
---@return string fingerprint As `ssh-keygen -l` shows it.
function M.fingerprint(blob)
  local digest = hash.sha256(blob):gsub("..", function(pair)
    return string.char(tonumber(pair, 16))
  end)
  return "SHA256:" .. hash.base64_encode(digest):gsub("=", "")
end

return M

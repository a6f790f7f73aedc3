---WinRM's encrypted bodies (MS-WSMV 2.2.9.1), which keep plain HTTP private.
local M = {}

local BOUNDARY = "--Encrypted Boundary"
local PAYLOAD = "Content-Type: application/octet-stream\r\n"
local CLOSING = BOUNDARY .. "--\r\n"

M.SOAP = "application/soap+xml;charset=UTF-8"

---@param session moonherd.GssSession
---@param protocol string "SPNEGO" or "Kerberos".
---@param plain string
---@return string body
---@return string content_type
function M.seal(session, protocol, plain)
  local sealed, header_size = assert(session:seal(plain))
  local padded = #sealed - header_size -- RC4's padding counts as content.
  protocol = ("application/HTTP-%s-session-encrypted"):format(protocol)
  local body = table.concat({
    BOUNDARY .. "\r\n\tContent-Type: " .. protocol .. "\r\n",
    ("\tOriginalContent: type=%s;Length=%d\r\n"):format(M.SOAP, padded),
    BOUNDARY .. "\r\n\t" .. PAYLOAD,
    string.pack("<I4", header_size),
    sealed,
    CLOSING,
  })
  return body, ('multipart/encrypted;protocol="%s";boundary="Encrypted Boundary"'):format(protocol)
end

---@param session moonherd.GssSession
---@param body string
---@return string? plain
---@return string? why
function M.unseal(session, body)
  local _, last = body:find(PAYLOAD, 1, true)
  local length = last and tonumber(body:sub(1, last):match("Length=(%d+)"))
  if not length or #body < last + 4 + #CLOSING or body:sub(-#CLOSING) ~= CLOSING then
    return nil, "it is not encrypted"
  end
  local header_size, first = string.unpack("<I4", body, last + 1)
  local plain, why = session:unseal(body:sub(first, -#CLOSING - 1), header_size)
  if plain and #plain ~= length then
    return nil, "its length is wrong"
  end
  return plain, why
end

return M

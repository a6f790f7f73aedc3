---@meta moonherd.core.gss
---Whatever fails gives nil and the cause.
local gss = {}

---It can be a `<close>` value.
---@class moonherd.GssSession
local Session = {}

---Ties the login to one TLS server. Call it before the first step.
---@param certificate string PEM.
---@return true?
---@return string? why
function Session:bind(certificate) end

---Kerberos's first step blocks while it asks for a ticket that is not in the cache.
---@param token string The server's; "" at first.
---@return string? token For the server.
---@return boolean|string complete
function Session:step(token) end

---@param plain string
---@return string? sealed A header, and then the ciphertext.
---@return integer|string header_size
function Session:seal(plain) end

---@param sealed string
---@param header_size integer
---@return string? plain
---@return string? why
function Session:unseal(sealed, header_size) end

function Session:close() end

---Uses the user's present tickets.
---@param principal string Such as "HTTP/host@REALM".
---@return moonherd.GssSession?
---@return string? why
function gss.kerberos(principal) end

---It needs the mechanism gss-ntlmssp.
---@param service string Such as "HTTP@host".
---@param user string "NAME", "DOMAIN\\NAME" or "NAME@DOMAIN".
---@param password string
---@return moonherd.GssSession?
---@return string? why
function gss.ntlm(service, user, password) end

return gss

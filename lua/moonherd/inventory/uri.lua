---`[scheme://][user[:password]@]host[:port]`
local sensitive = require("moonherd.secrets.sensitive")

local M = {}

---@class moonherd.Uri
---@field text string As written, without the password.
---@field scheme string?
---@field user string?
---@field password moonherd.Sensitive?
---@field host string?
---@field port integer?

---@param text string
---@return string
local function percent_decode(text)
  return (text:gsub("%%(%x%x)", function(hex)
    return string.char(tonumber(hex, 16))
  end))
end

---@param text string
---@return string safe The text with any password left out.
function M.without_password(text)
  if not text:find("@", 1, true) then
    return text
  end
  local start = text:match("^%a[%w+.-]*://()") or 1
  local colon = text:find(":", start, true)
  local at = text:match("^.*()@")
  return colon and colon < at and text:sub(1, colon - 1) .. text:sub(at) or text
end

---@param text string
---@return boolean plausible Whether it can be a host, and no program would take it for an option.
function M.is_host(text)
  return text:find("^[%w._:][%w._:%%+~-]*$") ~= nil
end

---@param text string
---@return moonherd.Uri? uri
---@return string? why It does not repeat the text, which may hold a password.
function M.parse(text)
  if text:find("^%w[%w._-]*$") then
    return { text = text, host = text }
  end
  local uri = { text = M.without_password(text) }
  local scheme, rest = text:match("^(%a[%w+.-]*)://(.*)$")
  local login, address = (rest or text):match("^(.*)@(.*)$")
  address = address or rest or text
  if scheme then
    uri.scheme = scheme:lower()
    address = address:match("^[^/?#]*")
  end
  if login then
    local user, password = login:match("^([^:]*):(.*)$")
    uri.user = (user or login) ~= "" and percent_decode(user or login) or nil
    uri.password = password and sensitive.new(percent_decode(password))
  end

  local host, port = address:match("^%[([%x:.]+[%%%w_.-]*)%](.*)$")
  if not host then
    host, port = address:match("^([^:]*)(.*)$")
  end
  uri.host = host ~= "" and host or nil
  uri.port = port:find("^:%d+$") and math.tointeger(tonumber(port:sub(2))) or nil
  if port:find("^:.*:") then
    return nil, "an IPv6 address needs brackets, as in [::1]:22"
  elseif port ~= "" and not (uri.port and uri.port >= 1 and uri.port <= 65535) then
    return nil, "the port must be a number from 1 to 65535"
  elseif not uri.host and not scheme then
    return nil, "it has no host"
  elseif uri.host and not M.is_host(host) then
    return nil, "that is not a host name"
  end
  return uri
end

return M

---What the types that make an HTTP request share: its URL and headers, and the credentials in them.
local herd = require("moonherd")

local M = {}

M.HEADERS = { type = "Optional[Hash[String[1], String]]", sensitive = true, confidential = true }

---@param value any
---@return any plain
local function open(value)
  return herd.is_sensitive(value) and value:unwrap() or value
end

---@param want table
---@return string? mistake
function M.check(want)
  local url = open(want.url)
  if not url:find("^https?://[^/?#]") then
    return "'url' must begin with http:// or https://"
  elseif url:find("[%c ]") then
    return "'url' cannot hold a space or a control character: write a space as %20"
  end
  for name, value in pairs(open(want.headers) or {}) do
    if name:find("[^%w_.-]") then
      return ("%q cannot be the name of a header"):format(name)
    elseif open(value):find("%c") then
      return ("the header %s must be one line of text"):format(name)
    end
  end
end

---Makes a secret of a URL that holds a user or a password. Sets `want.is_private` if the request
---must stay out of a program's arguments.
---@param want table
function M.prepare(want)
  if not herd.is_sensitive(want.url) and open(want.url):find("^%a+://[^/?#]*@") then
    want.url = herd.sensitive(want.url)
  end
  want.is_private = herd.is_sensitive(want.url) or next(open(want.headers) or {}) ~= nil
end

---@param want table
---@return string lines
function M.header_lines(want)
  local lines = {}
  for name, value in pairs(want.headers or {}) do
    table.insert(lines, ("%s: %s\n"):format(name, value))
  end
  table.sort(lines)
  return table.concat(lines)
end

return M

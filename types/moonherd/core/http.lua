---@meta moonherd.core.http
local http = {}

---HTTP/1.1 or HTTPS. Redirects are not followed.
---@class moonherd.HttpOpts
---@field url string
---@field method string? By default GET, or POST with a body.
---@field headers table<string, string?>? A line break in one raises.
---@field body string?
---@field timeout number? Seconds for the whole exchange; by default no limit.
---@field connect_timeout number? Seconds to connect, TLS included; by default 10.
---@field limit integer? Bytes of body to accept; by default 64 MiB.
---@field verify boolean? False accepts any certificate.
---@field cacert string? A file of the only authorities to trust; by default the system's.
---@field client_certificate string? A PEM file.
---@field client_key string? A PEM file.
---@field certificate boolean? Have the reply give the server's.
---@field proxy string? "" is none. By default the environment decides.

---@class moonherd.HttpReply
---@field status integer
---@field headers table<string, string> By lower-case name. Repeated ones are joined with ", ".
---@field body string
---@field connected boolean Whether a new connection was opened for it.
---@field certificate string? PEM, if it was asked for and the connection is new.

---@alias moonherd.HttpCause "connect"|"tls"|"timeout"|"limit"|"other"

---Closing it, also as a `<close>` value, abandons the exchange.
---@class moonherd.HttpRequest: moonherd.Watchable
local Request = {}

---Gives nothing while it runs.
---@return moonherd.HttpReply? reply
---@return string? why
---@return moonherd.HttpCause? cause
function Request:reply() end

function Request:close() end

---Keeps its connections alive, and shares them with no other client. It can be a `<close>` value.
---@class moonherd.HttpClient
local Client = {}

---Does not wait. If a kept connection turns out to be closed, the request is sent on a new one.
---@param opts moonherd.HttpOpts
---@return moonherd.HttpRequest
function Client:request(opts) end

---Fails the requests that are running.
function Client:close() end

---@param connections integer? The most at once. 1 keeps all requests on one, as NTLM needs.
---@return moonherd.HttpClient
function http.client(connections) end

return http

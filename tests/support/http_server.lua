---An HTTP/1.1 server on loopback, on this process's own loop. It keeps connections alive.
local uv = require("luv")

local M = {}

local function parse(bytes)
  local head, rest = bytes:match("^(.-)\r\n\r\n(.*)$")
  if not head then
    return nil
  end
  local request = { headers = {} }
  request.method, request.path = head:match("^(%u+) (%S+) HTTP/1%.1\r\n")
  for name, value in head:gmatch("\r\n([^:]+): ([^\r]*)") do
    request.headers[name:lower()] = value
  end
  local size = tonumber(request.headers["content-length"] or 0)
  request.body = rest:sub(1, size)
  return #rest >= size and request or nil, rest:sub(size + 1)
end

---`answer(request)` gives a status, a body and extra header lines, or nothing to stay silent.
---The server has `url`, `requests` (each with the number of its `connection`) and `stop()`.
function M.start(answer)
  local listener, peers = uv.new_tcp(), {}
  assert(listener:bind("127.0.0.1", 0))
  local server =
    { url = "http://127.0.0.1:" .. listener:getsockname().port, requests = {}, hangups = 0 }
  listener:listen(128, function()
    local peer, pending = uv.new_tcp(), ""
    peers[#peers + 1] = peer
    local number = #peers
    listener:accept(peer)
    peer:read_start(function(_, bytes)
      server.hangups, pending = server.hangups + (bytes and 0 or 1), pending .. (bytes or "")
      local request, rest = parse(pending)
      if request then
        pending, request.connection = rest, number
        table.insert(server.requests, request)
        local status, body, extra = answer(request)
        if status then
          peer:write(
            ("HTTP/1.1 %d X\r\nContent-Length: %d\r\n%s\r\n"):format(status, #body, extra or "")
              .. body
          )
        end
      end
    end)
  end)
  function server.stop()
    listener:close()
    for _, peer in ipairs(peers) do
      peer:close()
    end
    uv.run("nowait")
  end
  return server
end

return M

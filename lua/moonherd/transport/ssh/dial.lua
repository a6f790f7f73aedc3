---Getting a session's bytes to a host: over TCP, or through a ProxyCommand.
local core = require("moonherd.core.ssh")
local failure = require("moonherd.transport.ssh.failure")
local fiber = require("moonherd.fiber")
local text = require("moonherd.base.text")
local tokens = require("moonherd.transport.ssh.config.tokens")
local uv = require("luv")

local M = {}

local COMPLAINT_MAX, COMPLAINT_SECONDS = 2000, 0.5

---@async
---@param attempt moonherd.SshAttempt
---@return string[]
local function addresses_of(attempt)
  local options = attempt.route.options
  local host = options.hostname
  if host:find("^%d+%.%d+%.%d+%.%d+$") or host:find(":") then
    return { host }
  end
  local job <close> = core.resolve(options.addressfamily or 0, host)
  if not attempt:poll(job, math.huge, function()
    return job:result() ~= nil
  end) then
    attempt:time_out("looking up " .. host)
  end
  local found, list = job:result()
  if not found then
    failure.raise("CONNECT_ERROR", "cannot look up %s: %s. Check the name.", host, list)
  end
  local addresses = {}
  for address in list:gmatch("[^\0]+") do
    addresses[#addresses + 1] = address
  end
  return addresses
end

---Waits until the session's wire is up.
---@async
---@param attempt moonherd.SshAttempt
---@param seconds number
---@return boolean connected If not, the session has failed or the time is over.
function M.await(attempt, seconds)
  local session = attempt.session
  attempt:poll(session, seconds, function()
    return session:connected() or session:failure()
  end)
  return session:connected() == true
end

---Tries each address, with a share of the time, so that a dead one leaves some for the next.
---@async
---@param attempt moonherd.SshAttempt
function M.tcp(attempt)
  local route, addresses, why = attempt.route, addresses_of(attempt), nil
  for i, address in ipairs(addresses) do
    if i > 1 then
      attempt:renew()
    end
    attempt.session:dial(address, tostring(route.options.port))
    if M.await(attempt, attempt.seconds / (#addresses - i + 1)) then
      return
    end
    why = attempt.session:failure()
  end
  if not why then
    attempt:time_out("connecting to " .. route:address())
  end
  local advice = "Check that the host is up and that SSH listens on that port"
  failure.raise("CONNECT_ERROR", "%s: %s. %s", route:address(), why, advice)
end

---@async
---@param attempt moonherd.SshAttempt
function M.command(attempt)
  local options = attempt.route.options
  local argv = tokens.command("exec " .. options.proxycommand, options)
  local ends, why = uv.socketpair()
  if not ends then
    return failure.raise("CONNECT_ERROR", "cannot start the ProxyCommand: %s", why)
  end
  attempt.session:adopt(ends[1])

  local stderr, said, silent = assert(uv.new_pipe()), "", false
  local child, pid
  -- In a session of its own, so that Ctrl-C leaves us the connection to clean up through.
  local how = { args = { argv[2], argv[3] }, stdio = { ends[2], ends[2], stderr }, detached = true }
  child, pid = uv.spawn(argv[1], how, function()
    child:close()
  end)
  uv.fs_close(ends[2])
  if not child then
    fiber.await(function(closed)
      stderr:close(closed)
    end)
    return failure.raise("CONNECT_ERROR", "cannot start %s for the ProxyCommand: %s", argv[1], pid)
  end
  child:unref()
  stderr:unref()
  stderr:read_start(function(_, bytes)
    said, silent = (said .. (bytes or "")):sub(-COMPLAINT_MAX), not bytes
    if silent then
      stderr:close()
    end
  end)

  ---@async
  function attempt.complaint()
    local deadline = fiber.now() + COMPLAINT_SECONDS
    while not silent and fiber.now() < deadline do
      fiber.sleep(0.01)
    end
    return said:find("%S") and text.trim(said) or nil
  end
  function attempt.release()
    if not child:is_closing() then
      uv.kill(-pid, "sighup")
    end
  end
end

return M

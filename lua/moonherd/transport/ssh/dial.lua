---Getting a session's bytes to a host: over TCP, or through a ProxyCommand or a jump host.
local core = require("moonherd.core.ssh")
local failure = require("moonherd.transport.ssh.failure")
local fiber = require("moonherd.fiber")
local text = require("moonherd.base.text")
local tokens = require("moonherd.transport.ssh.config.tokens")
local uv = require("luv")

local M = {}

local STDERR_MAX = 2000
local STDERR_SECONDS = 0.5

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
  local route = attempt.route
  local addresses = addresses_of(attempt)
  local why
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

  local stderr = assert(uv.new_pipe())
  local said = ""
  local silent = false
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
    said = (said .. (bytes or "")):sub(-STDERR_MAX)
    silent = not bytes
    if silent then
      stderr:close()
    end
  end)

  ---@async
  function attempt.proxy_stderr()
    local deadline = fiber.now() + STDERR_SECONDS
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

---Connects the attempt's session through its route's last jump host.
---@async
---@param attempt moonherd.SshAttempt
---@param connect moonherd.SshConnect
function M.jump_host(attempt, connect)
  local route = attempt.route
  local jump = route:jump()
  local host = require("moonherd.transport.ssh.jump_host").at(jump, connect)
  ---@async
  host:use(jump, function(jump_connection, release)
    attempt.release = release
    local request = (">s4I4s4I4"):pack(route.options.hostname, route.options.port, "127.0.0.1", 22)
    attempt.session:tunnel(jump_connection.session, request)
    -- The system's libssh2 opens one channel at a time, and cannot give up on one.
    if not core.patched and not M.await(attempt, math.huge) and not attempt.session:failure() then
      host:retire()
    end
  end)
  if M.await(attempt, math.huge) then
    return
  end

  local why = attempt.session:failure()
  local place = route:address()
  if not why then
    return attempt:time_out(
      ("connecting to %s from the jump host %s"):format(place, jump:address())
    )
  end
  if why:find("prohibited") then
    why = "it does not allow that; see its AllowTcpForwarding"
  elseif why:find("connect failed") then
    why = "the name is unknown there, or nothing listens"
  end
  failure.raise("CONNECT_ERROR", "the jump host %s cannot reach %s: %s", jump:address(), place, why)
end

return M

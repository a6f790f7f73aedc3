---An SSH agent: its keys, its signatures, and forwarding it to a host. Nothing here blocks the loop.
---Each connection to it is bound to the SSH session that it serves (session-bind@openssh.com), which
---is how the agent keeps a key to the destinations that `ssh-add -h` named.
local core = require("moonherd.core.ssh")
local encoding = require("moonherd.transport.ssh.encoding")
local failure = require("moonherd.transport.ssh.failure")
local fiber = require("moonherd.fiber")
local uv = require("luv")

local LIST = "\11"
local LISTED = 12
local SIGN = "\13"
local SIGNED = 14
local BIND = "\27" .. encoding.strings("session-bind@openssh.com")
local SUCCESS = "\6"
local FOR_LOGIN = "\0"
local FOR_FORWARDING = "\1"
local RSA_FLAGS = { ["rsa-sha2-256"] = 2, ["rsa-sha2-512"] = 4 }
local MESSAGE_MAX = 256 << 10
local LIST_SECONDS = 10
---Signing may wait for a person to confirm it, or to touch a key.
local SIGN_SECONDS = 120
local FORWARDED_MAX = 32

---@alias moonherd.AgentKey { blob: string, comment: string }

---@class moonherd.Agent
---@field path string
---@field private turn moonherd.Limit An agent serves one at a time, and has a short backlog.
---@field private listing moonherd.Limit
---@field private listed table<string, moonherd.AgentKey[]> By host key; "" has all of its keys.
---@field private can_bind boolean?
local Agent = {}
Agent.__index = Agent

---@return table<string, moonherd.Agent>
local function by_path()
  return {}
end

---@param runtime moonherd.Runtime
---@param path string
---@return moonherd.Agent
function Agent.at(runtime, path)
  local agents = runtime:part(by_path)
  agents[path] = agents[path]
    or setmetatable(
      { path = path, turn = fiber.limit(1), listing = fiber.limit(1), listed = {} },
      Agent
    )
  return agents[path]
end

---@param pipe uv.uv_pipe_t Connected.
---@param request string
---@param done fun(reply: string?)
local function exchange(pipe, request, done)
  local received = ""
  pipe:write(encoding.strings(request))
  pipe:read_start(function(_, bytes)
    received = received .. (bytes or "")
    local reply = encoding.unpack("s4", received)
    if reply or not bytes or #received > MESSAGE_MAX then
      pipe:read_stop()
      done(reply)
    end
  end)
end

---@async
---@param request string
---@param seconds number
---@param binding string? Of the session that logs in. An agent that declines it is still asked.
---@return string? reply
function Agent:ask(request, seconds, binding)
  local _ <close> = self.turn:acquire()
  local pipe = assert(uv.new_pipe())
  ---@async
  local _ <close> = fiber.defer(function()
    fiber.await(function(closed) -- luv crashes if Lua ends while a handle is closing.
      pipe:close(closed)
    end)
  end)
  local _, reply = fiber.within(seconds, fiber.await, function(done)
    pipe:connect(self.path, function(err)
      if err then
        return done()
      elseif not binding then
        return exchange(pipe, request, done)
      end
      exchange(pipe, BIND .. binding .. FOR_LOGIN, function(bound)
        if not bound then
          return done()
        end
        exchange(pipe, request, done)
      end)
    end)
  end)
  return reply
end

---@async
---@private
---@param binding string?
---@return moonherd.AgentKey[]
function Agent:list(binding)
  local host_key = encoding.unpack("s4", binding or "") or ""
  local _ <close> = not self.listed[host_key] and self.listing:acquire() or nil
  if not self.listed[host_key] then
    local reply = self:ask(LIST, LIST_SECONDS, binding) or ""
    local keys = {}
    local blob, comment, at = encoding.unpack("s4s4", reply:byte() == LISTED and reply or "", 6)
    while blob do
      keys[#keys + 1] = { blob = blob, comment = comment }
      blob, comment, at = encoding.unpack("s4s4", reply, at)
    end
    self.listed[host_key] = keys
  end
  return self.listed[host_key]
end

---@async
---@param session moonherd.SshSession
---@return moonherd.AgentKey[] keys Those that may log in to its host. None without an answer.
function Agent:keys(session)
  local all = self:list() -- So an agent that is empty or stuck is not asked for each host.
  return all[1] and self:list((session:binding())) or all
end

---@async
---@param blob string
---@param data string
---@param algorithm string
---@param session moonherd.SshSession
---@return string? signature As libssh2 wants it.
function Agent:sign(blob, data, algorithm, session)
  local flags = (">I4"):pack(RSA_FLAGS[algorithm] or 0)
  local binding = session:binding()
  local reply = self:ask(SIGN .. encoding.strings(blob, data) .. flags, SIGN_SECONDS, binding)
  -- For a restricted key, an agent that was forwarded to us signs only a login request that names
  -- the host's key, and libssh2 makes none. We take it for forwarded if we run in an SSH session.
  local may_be_restricted = not core.patched or os.getenv("SSH_CONNECTION")
  if reply and reply:byte() ~= SIGNED and may_be_restricted then
    failure.raise("NEEDS_OPENSSH", "the agent would not sign for the built-in client")
  end
  local kind, signature = encoding.unpack("Bs4", reply or "")
  local _, inner, at = encoding.unpack("s4s4", kind == SIGNED and signature or "")
  -- A security key's has its flags and counter behind it.
  return inner and at <= #signature and encoding.strings(inner) .. signature:sub(at) or inner
end

---Raises if we cannot bind this agent to the session. OpenSSH then decides whether it is forwarded.
---@async
---@param session moonherd.SshSession After its handshake.
function Agent:check_forwarding(session)
  local binding, why = session:binding()
  if not core.patched then
    failure.raise("NEEDS_OPENSSH", "%s", why)
  elseif binding and not self.can_bind and self:list()[1] then
    if self:ask(BIND .. binding .. FOR_FORWARDING, LIST_SECONDS) ~= SUCCESS then
      failure.raise("NEEDS_OPENSSH", "the agent to forward cannot be bound to the session")
    end
    self.can_bind = true
  end
end

---Passes a host's requests on, one at a time, so a host cannot flood the agent.
---@param path string
---@param binding string No request passes unless the agent has accepted this.
---@param stream moonherd.Stream
---@param closed fun()
local function relay(path, binding, stream, closed)
  local pipe = assert(uv.new_pipe())
  local received = ""
  local busy = true
  local function advance()
    if pipe:is_closing() or (busy and not stream:ending()) then
      return
    end
    received = received .. stream:take():stdout()
    local request, at = encoding.unpack("s4", received)
    if stream:ending() or #received > MESSAGE_MAX then
      stream:watch(nil)
      stream:close()
      pipe:close()
      closed()
    elseif request and stream:wants_input() then
      received = received:sub(at)
      busy = true
      exchange(pipe, request, function(reply)
        if reply then
          stream:write(encoding.strings(reply))
        else
          stream:close()
        end
        busy = false
        advance()
      end)
    end
  end
  pipe:unref()
  stream:collect()
  stream:watch(advance)
  local function begin(reply)
    if reply == SUCCESS then
      busy = false
    else
      stream:close()
    end
    advance()
  end
  pipe:connect(path, function(err)
    if err or pipe:is_closing() then
      return begin()
    end
    exchange(pipe, BIND .. binding .. FOR_FORWARDING, begin)
  end)
end

---Serves the agent's socket to a host for as long as the session lasts.
---@param path string
---@param session moonherd.SshSession
function Agent.forward(path, session)
  local binding = session:binding()
  local open = 0
  local function closed()
    open = open - 1
  end
  session:watch(function()
    for stream in session.accept, session do
      if binding and open < FORWARDED_MAX then
        open = open + 1
        relay(path, binding, stream, closed)
      else
        stream:close()
      end
    end
  end)
end

return Agent

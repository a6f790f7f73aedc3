---An SSH agent: its keys, its signatures, and forwarding it to a host. Nothing here blocks the loop.
local encoding = require("moonherd.transport.ssh.encoding")
local fiber = require("moonherd.fiber")
local uv = require("luv")

local LIST, LISTED, SIGN, SIGNED = "\11", 12, "\13", 14
local RSA_FLAGS = { ["rsa-sha2-256"] = 2, ["rsa-sha2-512"] = 4 }
local MESSAGE_MAX = 256 << 10
local LIST_SECONDS = 10
---Signing may wait for a person to confirm it, or to touch a key.
local SIGN_SECONDS = 120
local FORWARDED_MAX = 32

---@class moonherd.Agent
---@field path string
---@field private turn moonherd.Limit An agent serves one at a time, and has a short backlog.
---@field private listing moonherd.Limit
---@field private listed { blob: string, comment: string }[]?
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
    or setmetatable({ path = path, turn = fiber.limit(1), listing = fiber.limit(1) }, Agent)
  return agents[path]
end

---@param pipe uv.uv_pipe_t Connected.
---@param request string
---@param done fun(reply: string?)
local function converse(pipe, request, done)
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
---@return string? reply
function Agent:ask(request, seconds)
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
      end
      converse(pipe, request, done)
    end)
  end)
  return reply
end

---@async
---@return { blob: string, comment: string }[] keys None if it cannot be reached.
function Agent:keys()
  local _ <close> = not self.listed and self.listing:acquire() or nil
  if not self.listed then
    local reply, keys = self:ask(LIST, LIST_SECONDS) or "", {}
    local blob, comment, at = encoding.unpack("s4s4", reply:byte() == LISTED and reply or "", 6)
    while blob do
      keys[#keys + 1] = { blob = blob, comment = comment }
      blob, comment, at = encoding.unpack("s4s4", reply, at)
    end
    self.listed = keys
  end
  return self.listed
end

---@async
---@param blob string
---@param data string
---@param algorithm string
---@return string? signature As libssh2 wants it.
function Agent:sign(blob, data, algorithm)
  local flags = (">I4"):pack(RSA_FLAGS[algorithm] or 0)
  local reply = self:ask(SIGN .. encoding.strings(blob, data) .. flags, SIGN_SECONDS)
  local kind, signature = encoding.unpack("Bs4", reply or "")
  local _, inner, at = encoding.unpack("s4s4", kind == SIGNED and signature or "")
  -- A security key's has its flags and counter behind it.
  return inner and at <= #signature and encoding.strings(inner) .. signature:sub(at) or inner
end

---Passes a host's requests on, one at a time, so a host cannot flood the agent.
---@param path string
---@param stream moonherd.Stream
---@param closed fun()
local function relay(path, stream, closed)
  local pipe, received, busy = assert(uv.new_pipe()), "", true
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
      received, busy = received:sub(at), true
      converse(pipe, request, function(reply)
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
  pipe:connect(path, function(err)
    busy = false
    if err then
      stream:close()
    end
    advance()
  end)
end

---Serves the agent's socket to a host for as long as the session lasts.
---@param path string
---@param session moonherd.SshSession
function Agent.forward(path, session)
  local open = 0
  local function closed()
    open = open - 1
  end
  session:watch(function()
    for stream in session.accept, session do
      if open < FORWARDED_MAX then
        open = open + 1
        relay(path, stream, closed)
      else
        stream:close()
      end
    end
  end)
end

return Agent

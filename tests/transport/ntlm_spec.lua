-- gss-ntlmssp leaks a digest for each password. To excuse that leak and no other, the sanitizer must
-- record whole stacks, which is slow. So each case runs in a process of its own that does.
local hosts = require("tests.transport.hosts")
local json = require("moonherd.core.json")
local process = require("tests.support.process")

local PRELUDE = [[
local gss = require("moonherd.core.gss")
local hash = require("moonherd.core.hash")
local settings = require("moonherd.core.json").decode(os.getenv("SETTINGS"))
local herd <close> = require("moonherd").new({ config = { winrm = settings } })
local target = herd.get_target("winrm://localhost")

local function new_channel()
  local url = ("http://localhost:%d/wsman"):format(settings.port)
  return require("moonherd.transport.winrm.channel").new(target, url)
end
]]

describe("NTLM", function()
  local plain, secure

  lazy_setup(function()
    plain = hosts.winrm_server(false)
    secure = hosts.winrm_server(true)
  end)

  local function output_of(settings, source)
    local whole_stacks = ":fast_unwind_on_malloc=0:malloc_context_size=24"
    local env = {
      SETTINGS = json.encode(settings),
      ASAN_OPTIONS = (os.getenv("ASAN_OPTIONS") or "") .. whole_stacks,
    }
    local run = process.lua(PRELUDE .. source, { env = env })
    assert.equal(0, run.status, run.stderr)
    return run.stdout
  end

  it("encrypts messages of the largest size, and logs in bound to a certificate", function()
    local echo = [[
      local input = ("x"):rep(300000)
      local script = "[Console]::Out.Write([Console]::In.ReadToEnd())"
      print(target:run_command(script, { stdin = input }).stdout == input)]]
    assert.equal("true\n", output_of(plain, echo))
    assert.equal("true\n", output_of(secure, echo))
  end)

  it("refuses a sealed message whose header has any wrong size or content", function()
    local count_refusals = [[
      local channel = new_channel()
      local session <close> = channel:new_session()
      channel:negotiate(session)
      local refused = 0
      for _, size in ipairs({ 0, 1, 15, 16, 17, 1 << 20 }) do
        for _, header in ipairs({ -1, 0, 15, 16, size - 1, size, size + 1, 0xFFFFFFFF }) do
          local text, why = session:unseal(("x"):rep(size), header)
          refused = refused + (not text and why and 1 or 0)
        end
      end
      channel:close()
      print(refused)]]
    assert.equal("48\n", output_of(plain, count_refusals))
  end)

  it("refuses a challenge that is cut short, or whose fields lie outside it", function()
    local try_challenges = [[
      local function answer(challenge)
        local session <close> = assert(gss.ntlm("HTTP@localhost", "CORP\\admin", "password"))
        local hello = assert(session:step(""))
        return challenge and session:step(challenge) ~= nil or not challenge and hello
      end
      local channel = new_channel()
      local reply = channel:post("", "text/plain", "Negotiate " .. hash.base64_encode(answer()))
      channel:close()
      local challenge = hash.base64_decode(reply.headers["www-authenticate"]:match("Negotiate (%S+)"))
      print(answer(challenge))
      for _, size in ipairs({ 1, 12, 47, #challenge - 1 }) do
        print(answer(challenge:sub(1, size)))
      end
      for _, field in ipairs({ 12, 40 }) do -- The target's name, and its information.
        print(answer(challenge:sub(1, field) .. ("\255"):rep(8) .. challenge:sub(field + 9)))
      end]]
    assert.equal("true\n" .. ("false\n"):rep(6), output_of(plain, try_challenges))
  end)

  it("fails clearly with a huge password, and with a certificate that is none", function()
    local try_both = [[
      target:set_config({ "winrm", "password" }, ("p"):rep(100000))
      print(target:run_command("1", { catch_errors = true }).error.issue_code)
      local session <close> = assert(gss.ntlm("HTTP@localhost", "admin", "password"))
      print(session:bind("-----BEGIN CERTIFICATE-----\n" .. ("A"):rep(100000)))]]
    assert.equal(
      "AUTH_ERROR\nnil\tthe server's certificate cannot be read\n",
      output_of(plain, try_both)
    )
  end)
end)

local KnownHosts = require("moonherd.transport.ssh.trust.known_hosts")
local PrivateKey = require("moonherd.transport.ssh.auth.private_key")
local accounts = require("tests.support.accounts")
local files = require("tests.support.files")
local hash = require("moonherd.core.hash")
local process = require("tests.support.process")
local random = require("tests.support.random")
local ssh = require("tests.transport.ssh.helpers")

local function lines_for(text, name)
  local found, lines = {}, {}
  KnownHosts.parse(text, "known_hosts"):find(name, found)
  for _, entry in ipairs(found) do
    lines[entry.line] = true
  end
  return lines
end

describe("known_hosts", function()
  local key

  setup(function()
    key = ssh.public(accounts.key("host"))
  end)

  it("gives the lines that ssh-keygen finds", function()
    local names = { "a", "ab", "web1", "WEB2", "[web1]:22", "*", "web?", "!web1", "*b*", "[*]:2?" }
    random.check(40, function(r)
      local lines = {}
      for i = 1, 8 do
        local hosts = r:pick(names) .. (r:chance(0.5) and "," .. r:pick(names) or "")
        local marker = r:pick({ "", "", " ", "# ", "@revoked ", "@cert-authority " })
        lines[i] = marker .. hosts .. " " .. key .. r:pick({ "", " comment" }) .. "\n"
      end
      local text, name = table.concat(lines), r:pick({ "a", "ab", "web1", "web2", "[web1]:22" })
      local path, expected = files.write(files.scratch() .. "/hosts", text), {}
      for line in
        process.run({ "ssh-keygen", "-F", name, "-f", path }).stdout:gmatch("found: line (%d+)")
      do
        expected[tonumber(line)] = true
      end
      assert.same(expected, lines_for(text, name), name .. " in\n" .. text)
    end)
  end)

  random.fuzz(it, "loses no line to the noise around it", 500, function(r)
    local pieces =
      { "|1|", "|", "@", "@revoked", " ", "\t", "*", "!", ",", "=", "%", "[", "\0", "\255", "AAAA" }
    local text = r:text(30, pieces) .. "\nhost " .. key .. "\n" .. r:bytes(40)
    assert.is_true(lines_for(text, "host")[2])
  end)

  it("is not slowed by a pattern of many stars", function()
    assert.same({}, lines_for(("*a"):rep(60) .. "b " .. key, ("a"):rep(200)))
  end)
end)

describe("a damaged private key", function()
  it("has a problem or a secret, and never raises", function()
    for _, kind in ipairs({ "ed25519", "ecdsa", "rsa" }) do
      local head, body, tail = files.read(accounts.new_key(kind)):match("^(.-\n)(.*\n)(%-.*)$")
      local bytes = hash.base64_decode(body)
      random.check(60, function(r)
        local at = r:integer(1, #bytes)
        local damaged = bytes:sub(1, at)
          .. (r:chance(0.2) and "" or r:bytes(1) .. bytes:sub(at + 2))
        local key = PrivateKey.parse(head .. hash.base64_encode(damaged) .. "\n" .. tail, "key")
        assert.is_truthy(key.problem or key.secret and key.blob)
      end)
    end
  end)

  it("has no public number that is larger than SSH's largest", function()
    local core = require("moonherd.core.ssh")
    for size, kept in pairs({ [2049] = 2049, [2050] = 0 }) do
      local modulus = ("\127"):rep(size)
      local key = assert(core.key_from_parts("RSA", modulus, "\1\0\1", "\7", "\3", "\11", "\13"))
      assert.equal(kept, #select(3, key:public()))
    end
  end)
end)

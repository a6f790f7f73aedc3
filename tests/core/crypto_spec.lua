local crypto = require("moonherd.core.crypto")
local files = require("tests.support.files")
local needs = require("tests.support.needs")
local process = require("tests.support.process")

local function bytes(hex)
  return (hex:gsub("..", function(pair)
    return string.char(tonumber(pair, 16))
  end))
end

describe("core.crypto", function()
  it("decrypts test case 14 of GCM's specification", function()
    local sealed = ("\0"):rep(12)
      .. bytes("cea7403d4d606b6e074ec5d3baf39d18d0d1c8a799996bf0265b98b5d48ab919")
    assert.equal(("\0"):rep(16), crypto.decrypt(("\0"):rep(32), sealed))
  end)

  it("notices a wrong key or context, and any change", function()
    local key = crypto.random_bytes(32)
    local sealed = crypto.encrypt(key, "a\0b", "row 1")
    assert.equal("a\0b", crypto.decrypt(key, sealed, "row 1"))
    assert.equal("", crypto.decrypt(key, crypto.encrypt(key, "")))
    assert.not_equal(sealed, crypto.encrypt(key, "a\0b", "row 1"))
    assert.is_nil(crypto.decrypt(key, sealed, "row 2"))
    assert.is_nil(crypto.decrypt(crypto.random_bytes(32), sealed, "row 1"))
    for i = 1, #sealed do
      local flipped = sealed:sub(1, i - 1) .. string.char(sealed:byte(i) ~ 1) .. sealed:sub(i + 1)
      assert.is_nil(crypto.decrypt(key, flipped, "row 1"))
      assert.is_nil(crypto.decrypt(key, sealed:sub(1, i - 1), "row 1"))
    end
  end)

  it("derives RFC 7914's key", function()
    local key = bytes("55ac046e56e3089fec1691c22544b605f94185216dde0465e68b9d57c20dacbc")
    assert.equal(key, crypto.pbkdf2("passwd", "salt", 1))
  end)

  it("exchanges PKCS 7 with openssl, and refuses other keys", function()
    local key, certificate = crypto.pkcs7_create_keys()
    local cwd = files.directory({ key = key, certificate = certificate })
    local smime = needs.program("openssl") .. " smime -binary "
    local plain = "pass\nword"
    local theirs = process.run(
      smime .. "-encrypt -aes256 -outform DER certificate",
      { cwd = cwd, stdin = plain }
    ).stdout
    assert.equal(plain, crypto.pkcs7_decrypt(theirs, key, certificate))
    local ours = { cwd = cwd, stdin = crypto.pkcs7_encrypt(plain, certificate) }
    assert.equal(plain, process.run(smime .. "-decrypt -inform DER -inkey key", ours).stdout)

    local function why(...)
      return (select(2, crypto.pkcs7_decrypt(...)))
    end
    assert.matches("not encrypted for this pair", why(theirs, crypto.pkcs7_create_keys()))
    assert.matches("not PKCS", why("text", key, certificate))
    assert.matches("private key", why(theirs, certificate, certificate))
    assert.matches("public key", why(theirs, key, key))
  end)
end)

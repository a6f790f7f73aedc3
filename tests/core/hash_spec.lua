local files = require("tests.support.files")
local hash = require("moonherd.core.hash")
local process = require("tests.support.process")
local random = require("tests.support.random")

describe("core.hash", function()
  it("agrees with sha256sum and base64", function()
    local path = files.directory() .. "/bytes"
    for _, size in ipairs({ 0, 1, 2, 3, 200001 }) do
      local bytes = random.new():bytes(size)
      files.write(path, bytes)
      local digest = process.run({ "sha256sum", path }).stdout:match("%x+")
      assert.equal(digest, hash.sha256(bytes))
      local wrapped = process.run({ "base64", path }).stdout
      assert.equal(wrapped:gsub("\n", ""), hash.base64_encode(bytes))
      assert.equal(bytes, hash.base64_decode(wrapped))
      assert.equal(bytes, hash.base64_decode(hash.base64_encode(bytes)))
    end
  end)

  it("refuses what is not base64", function()
    for _, text in ipairs({ "a", "YQ=", "YQ==YQ==", "YWJj-YWJj", "YW!j" }) do
      assert.is_nil(hash.base64_decode(text), text)
    end
  end)

  it("has a stable hash that never changes, and scatters like names", function()
    assert.equal(4706636184713914157, hash.stable("a"))
    local counts = { [0] = 0, 0, 0, 0 }
    for i = 1, 4000 do
      local shard = hash.stable("web" .. i) % 4
      counts[shard] = counts[shard] + 1
    end
    assert.is_true(math.min(table.unpack(counts, 0, 3)) > 900)
  end)
end)

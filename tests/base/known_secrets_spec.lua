local known_secrets = require("moonherd.base.known_secrets")
local sensitive = require("moonherd.base.sensitive")

describe("known secrets #plain", function()
  it("are hidden whole, even where they overlap or hold the signs of a pattern", function()
    for _, secret in ipairs({
      "zq17",
      "zq17-long",
      "ngzq",
      "]^%-x",
      "^\255\0x",
      "zq1",
      " one7\r\ntwo7\n",
    }) do
      known_secrets.add(secret)
    end
    for text, expected in pairs({
      ["a zq17 b zq17"] = "a * b *",
      ["zq17-longzq!"] = "*!",
      ["]^%-x ^\255\0x"] = "* *",
      ["two7, one7"] = "*, *",
      ["zq1 zq"] = "zq1 zq",
    }) do
      assert.equal((expected:gsub("%*", sensitive.PLACEHOLDER)), known_secrets.hide(text))
    end
  end)
end)

local known_secrets = require("moonherd.secrets.known")
local process = require("tests.support.process")
local random = require("tests.support.random")
local sensitive = require("moonherd.secrets.sensitive")

local function starred(text)
  return (text:gsub(sensitive.PLACEHOLDER:gsub("%p", "%%%0"), "*"))
end

local function hide(text)
  return starred(known_secrets.hide(text))
end

describe("known secrets", function()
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
      assert.equal(expected, hide(text))
    end
  end)

  it("are hidden as JSON, a shell and a URL spell them", function()
    known_secrets.add([[it's "a/b"]])
    assert.equal("* * *", hide([[it's \"a/b\" it'\''s "a/b" it%27s%20%22a%2Fb%22]]))
  end)

  it("are hidden in JSON's escapes, in forms and in paths", function()
    for secret, spelling in pairs({
      ["pässw0rd!🔑"] = [[p\u00e4ssw0rd!\ud83d\udd11]],
      ["x/é"] = [[x\/\u00e9]],
      ["a&b<c>d1"] = [[a\u0026b\u003cc\u003ed1]],
      ["p@ss w0rd"] = "p%40ss+w0rd",
      ["ab/cd+ef=="] = "ab/cd%2Bef%3D%3D",
      ["(a b)!"] = "(a%20b)!",
      ["o'clock"] = [[o'"'"'clock]],
    }) do
      known_secrets.add(secret)
      assert.equal("*", hide(spelling))
    end
  end)

  it("are hidden as bash's printf %q spells them", function()
    local texts = { "#a~b=~c:~d", "~tilde", "it's\ttab\\", "pä ss'\27x", "bad\255 byte" }
    texts[#texts + 1] = [[x !"#$%&'()*+,-./:;<=>?@[\]^_`{|}~y]]
    for _, secret in ipairs(texts) do
      known_secrets.add(secret)
      for _, locale in ipairs({ "C", "C.UTF-8" }) do
        local command = { "bash", "-c", 'printf %q "$0"', secret }
        local quoted = process.run(command, { env = { LC_ALL = locale } }).stdout
        assert.equal("*", hide(quoted:match("^%$'(.*)'$") or quoted))
      end
    end
  end)

  it("include whatever is made sensitive, but not the public text that is joined to it", function()
    local token = sensitive.new("walnut4711")
    sensitive.new({ pin = 90817, nested = { "hazel1234" }, on = true })
    local _ = "listen 80\nkey=" .. token .. "\n"
    _ = token:map(string.upper)
    _ = sensitive.new("q9") .. sensitive.new("w8")
    assert.equal(
      "listen 80 key=* * pin * * * true",
      hide("listen 80 key=walnut4711 WALNUT4711 pin 90817 hazel1234 q9w8 true")
    )
  end)

  it("give one placeholder for a long secret, and leave a placeholder alone", function()
    local long = ("0123456789"):gsub(".", "%0-long-%0/")
    known_secrets.add(long)
    known_secrets.add("value")
    assert.equal("<*>", hide("<" .. long .. ">"))
    assert.equal("a *", hide(known_secrets.hide("a value")))
  end)

  it("hold back only the end of an unended line", function()
    known_secrets.add("walnut4711")
    local masker = known_secrets.masker()
    assert.equal("ready\n", masker:feed("ready\nwal"))
    assert.equal("*\n", starred(masker:feed("nut4711\nwal")))
    assert.equal("wal", masker:finish())
  end)

  it("are hidden alike however the text is cut, as a plain search would", function()
    random.check(200, function(draw)
      local function letters(count)
        local text = ""
        for _ = 1, count do
          text = text .. string.char(draw:integer(65, 90))
        end
        return text
      end
      local secret = letters(draw:integer(6, 100))
      known_secrets.add(secret)
      local text, expected = "", ""
      for _ = 1, draw:integer(1, 5) do
        local filler = ("."):rep(draw:integer(0, 40)) .. (draw:integer(0, 1) == 0 and "\n" or " ")
        text = text .. secret .. filler
        expected = expected .. "*" .. filler
      end
      local masker, shown, at = known_secrets.masker(), "", 1
      while at <= #text do
        local size = draw:integer(0, 70)
        shown = shown .. masker:feed(text:sub(at, at + size - 1))
        at = at + size
      end
      assert.equal(expected, starred(shown .. masker:finish()))
      assert.equal(expected, hide(text))
    end)
  end)

  it("are hidden when every line of them is short", function()
    known_secrets.add("k1\nk2\n")
    local masker = known_secrets.masker()
    assert.equal("<*>", starred(masker:feed("<k1\n") .. masker:feed("k2>") .. masker:finish()))
  end)
end)

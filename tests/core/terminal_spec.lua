local clean = require("moonherd.core.terminal").clean
local random = require("tests.support.random")

describe("terminal.clean", function()
  for what, case in pairs({
    ["keeps text, tabs and other scripts"] = { "a\tü漢🙂\n", "a\tü漢🙂\n" },
    ["drops colours"] = { "\27[1;31mred\27[0m\27[K", "red" },
    ["spells out cursor movement"] = { "\27[2J\27[1A\b", "\\x1B[2J\\x1B[1A\\x08" },
    ["spells out titles and the clipboard"] = { "\27]52;c;eA==\a", "\\x1B]52;c;eA==\\x07" },
    ["spells out 8-bit controls"] = { "\u{9B}2J\x9B", "\\xC2\\x9B2J\\x9B" },
    ["spells out marks that reorder a line"] = { "\u{202E}", "\\xE2\\x80\\xAE" },
    ["spells out NUL and broken UTF-8"] = {
      "a\0b\xFF\xE0\x80\x9B\xE2",
      "a\\x00b\\xFF\\xE0\\x80\\x9B\\xE2",
    },
    ["ends a line at a carriage return"] = { "1%\r2%\r\r\nend\r\n\n", "1%\n2%\nend\n\n" },
  }) do
    it(what, function()
      assert.equal(case[2], clean(case[1]))
    end)
  end

  it("puts the prefix before each line, and ends the last", function()
    assert.equal("> a\n> \n> b\n", clean("a\n\nb", "> "))
    assert.equal("", clean("", "> "))
  end)

  it("leaves no control and no broken character in any bytes", function()
    local pieces =
      { "\27", "[", "0", ";", "m", "K", "\r", "\n", "\xC2", "\x9B", "\xE2\x80", "\xAE" }
    random.check(500, function(r)
      local cleaned = clean(r:text(12, pieces) .. r:bytes(r:integer(0, 20)))
      for _, code in utf8.codes(cleaned) do
        assert.is_true(code == 9 or code == 10 or (code >= 32 and code < 127) or code >= 0xA0)
      end
      assert.equal(cleaned, clean(cleaned))
    end)
  end)
end)

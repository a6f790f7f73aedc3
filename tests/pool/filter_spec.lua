local filter = require("moonherd.pool.filter")
local quantity = require("moonherd.pool.filter.quantity")
local random = require("tests.support.random")

local function verdict(text, label)
  local passes, misread = filter.parse(text).test(label)
  return misread and "warning" or passes
end

describe("a label filter", function()
  -- stylua: ignore
  for _, case in ipairs({
    { "x", "", true }, { "! x", "a", false }, { "'a key'", "v", true },
    { "x = a", "a", true }, { "x==a", "A", false }, { 'x != "a"', "b", true }, { "x != a", "a", false },
    { "x == 5.0", "5", false }, { "x = 7.3.1611", "7.3.1611", true }, { "x = 64bit", "64bit", true },
    { "x = +1e+3", "+1e+3", true }, { "x = infra", "infra", true }, { "infra = in", "in", true },
    { "x = or", "or", true }, { "x = an order", "an order", true },
    { "x = Red  Hat", "Red Hat", true }, { [[x = 'say "hi"']], 'say "hi"', true }, { "x = ''", "", true },
    { "x in (a, 'b c',3)", "b c", true }, { "x IN(a)", "b", false }, { "x Not  In (a)", "b", true },
    { "x notin (a, b)", "b", false }, { "x ~= 'b+c$'", "abbc", true }, { "x !~ '^a'", "ab", false },
    { "x < 10GB", "5MiB", true }, { "x >= 4 GiB", "4 GB", false }, { "x >= 4gi", "4096 mib", true },
    { "x >= 1.1 GB", "1,100,000,000", true }, { "x > 1.1 GB", "1100 MB", false },
    { "x > 9007199254740992 B", "9007199254740993", true }, { "x > 8 EiB", "9 EiB", true },
    { "x > 1 GB", "1,5 GB", "warning" }, { "x < 1EB", "1 PB", true },
    { "x > 1ms", "0.5h", true }, { "x <= 90m", "1h30m", true }, { "x < 90m", "1h30m", false },
    { "x < 5m", "5M", "warning" }, { "x <= 5M", "5000000", true }, { "x > 1µs", "1001ns", true },
    { "x <= 10 MHz", "20.0GHz", false }, { "x >= 2.4GHz", "2400 MHz", true },
    { "x > 2.4GHz", "2400 MHz", false }, { "x > 100 Pa", "5 kPa", true }, { "x < 1 kW", "900 W", true },
    { "x > 1 MW", "2 mW", false }, { "x <= 10 GHz", "1MB", "warning" }, { "x > 1 GHz", "3", "warning" },
    { "x >= 10", "2.0.0-rc", "warning" }, { "x > -1.5e1", "-3", true }, { "x > 1", "0x10", "warning" },
  }) do
    it(("%s on '%s'"):format(case[1], case[2]), function()
      assert.equal(case[3], verdict(case[1], case[2]))
    end)
  end

  it("says what is wrong with one that does not parse", function()
    for text, cause in pairs({
      [""] = "must start with the name",
      ["!x > 1"] = "only tests that a label is absent",
      ["x y"] = "expected =, !=",
      ["x inside (a)"] = "expected =, !=",
      ["x = 'a"] = "a value",
      ["x = a, y = b"] = "a value",
      ["x = a and y"] = "There is no",
      ["x = a OR b"] = "There is no",
      ["x > big"] = "a number",
      ["x > 1h30m"] = "a number",
      ["x in ()"] = "a list",
      ["x ~= a"] = "in quotes",
      ["x ~= '('"] = "parenthesis",
      [("x"):rep(70000)] = "64 KiB",
    }) do
      local ok, err = pcall(filter.parse, text)
      assert.is_false(ok, text)
      assert.matches(cause, err.msg)
    end
  end)

  for name, rounds in pairs({ [""] = 6000, [" #long"] = 180000 }) do
    it("parses or is refused, whatever it is given" .. name, function()
    -- stylua: ignore
    local pieces = {
      "x", "in", "not", " ", " ", "!", "=", "<", ">", "~", "(", ")", ",", "'", '"', "1", "0.", "e9",
      "e999", "9999999999999999999", "-", "GiB", "m", "Hz", "µ", "\\", "\0", "\255", "%", "E",
    }
      local parsed = 0
      random.check(rounds, function(r)
        local text = r:pick({ "", "x >", "x < 1", "x =", "x in (", "x ~= '" }) .. r:text(4, pieces)
        local ok, result = pcall(filter.parse, text)
        if ok then
          parsed = parsed + 1
          assert(type(result.test(r:pick({ "", "1" }) .. r:text(3, pieces))) == "boolean")
        else
          assert(result.kind == "moonherd/pool-filter", result)
        end
      end)
      assert.is_true(parsed > rounds // 12)
    end)
  end
end)

describe("a size", function()
  it("is written so that it reads back exactly", function()
    assert.equal("15.6 GB", quantity.format_bytes(15600000000, false))
    assert.equal("3.5 GiB", quantity.format_bytes(7 << 29, true))
    random.check(500, function(r)
      local bytes = r:integer(0, 1 << r:integer(1, 40)) << r:integer(0, 22)
      assert.equal(bytes, quantity.bytes(quantity.format_bytes(bytes, r:chance(0.5))))
    end)
  end)
end)

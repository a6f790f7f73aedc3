local errors = require("moonherd.base.errors")
local json = require("moonherd.core.json")
local sensitive = require("moonherd.secrets.sensitive")
local types = require("moonherd.schema.types")

local function refusal(...)
  local ok, err = pcall(types.parse, ...)
  assert.is_false(ok)
  return err.msg
end

local function why(text, value)
  return (select(2, types.parse(text):check(value)))
end

describe("types", function()
  -- A type, a JSON array of values that fit it, and one of values that do not.
  for _, case in ipairs({
    { "Any", '[null, 1, "", [], {}]', "[]" },
    { "Data", '[null, 1.5, {"a": [true]}]', "[]" },
    { "Undef", "[null]", '[false, ""]' },
    { "NotUndef", '[false, ""]', "[null]" },
    { "NotUndef[Optional[String]]", '[""]', "[null, 1]" },
    { "Optional[Integer]", "[null, 1]", '["1", false]' },
    { "Optional[yes]", '[null, "yes"]', '["no"]' },
    { "Boolean", "[true, false]", '["true", null, 0]' },
    { "Boolean[false]", "[false]", "[true]" },
    { "Integer[-1, 0x10]", "[-1, 16]", '[-2, 17, 1.0, "1"]' },
    { "Integer[default, 010]", "[-9223372036854775808, 8]", "[9]" },
    { "Float[0.5]", "[0.5, 1e9]", "[0.4, 1]" },
    { "Numeric", "[1, 1.5]", '["1"]' },
    { "Scalar", '[1, "", true]', "[null, []]" },
    { "String[1, 2]", '["a", "éé"]', '["", "abc", 1]' },
    {
      [[Enum[a, 'b c', "d\"", start-now,] ]],
      [=[["a", "b c", "d\"", "start-now"]]=],
      '["A", "b"]',
    },
    { "Enum[a, true]", '["A"]', '["b"]' },
    { [[Pattern[/\A\h+\z/, '^x$'] ]], [=[["0fA", "a\nx\nb"]]=], [=[["0f\n", " ", 1]]=] },
    { [[Pattern[/\A(?m:a.b)[\h\/]\u00e9\Z/] ]], [=[["a\nb/é\n", "a-bFé"]]=], '["a-bgé"]' },
    { "Array", "[[], [null]]", "[{}, null]" },
    { "Array[String, 1, 2]", '[["a"], ["a", "b"]]', '[[], [1], ["a", "b", "c"]]' },
    { "Hash[String[2], Integer, 1]", '[{"ab": 1}]', '[{}, [], {"a": 1}, {"ab": "1"}]' },
    { "Collection[1]", '[[1], {"a": 1}]', '[[], {}, "a"]' },
    { "Tuple[String, Integer]", '[["a", 1]]', '[["a"], [1, "a"], ["a", 1, 1]]' },
    { "Tuple[String, Integer, 1, 3]", '[["a"], ["a", 1, 2]]', '[[], ["a", 1, "b"]]' },
    {
      "Struct[{a => Integer, Optional[b] => String, 'c' => Optional[Boolean]}]",
      '[{"a": 1}, {"a": 1, "b": "", "c": null}]',
      '[{}, {"a": 1, "b": null}, {"a": 1, "d": 1}, []]',
    },
    { "Struct[{NotUndef[a] => Any}]", '[{"a": null}]', "[{}]" },
    { "Variant[\n  Integer, # a count\n  Enum[all],\n]", '[1, "all"]', '["none", null]' },
    { "Boltlib::TargetSpec", '["a", [], ["a", ["b"]]]', '["", [1], {}, null]' },
    { "Stdlib::Absolutepath", [=[["/", "/a b", "C:\\x", "\\\\host\\share"]]=], '["a/b", ""]' },
    { "Stdlib::Host", '["a-b.example", "10.0.0.1", "::1"]', '["-a", "a b", "a..b"]' },
    { "Stdlib::Filemode", '["0644", "u+x,go=r"]', '["888", "rw"]' },
    {
      "Stdlib::IP::Address",
      '["1.2.3.4", "10.0.0.0/8", "::", "1:2:3:4:5:6:7::", "fe80::1/64", "::ffff:1.2.3.4"]',
      '["256.1.1.1", "1.2.3.4/33", "1::2::3", "1:2:3:4:5:6:7", "1:2:3:4::5:6:7:8", ":1"]',
    },
  }) do
    it("tells what fits " .. case[1]:gsub("%s+", " "):gsub("#", ""), function()
      local parsed = types.parse(case[1])
      for _, again in ipairs({ parsed, types.parse(tostring(parsed)) }) do
        for column, expected in pairs({ [2] = true, [3] = false }) do
          for _, value in ipairs(assert(json.decode(case[column]))) do
            assert.equal(expected, (again:check(value)), json.encode(value))
          end
        end
      end
    end)
  end

  it("has a valid definition for each bundled alias", function()
    for name in pairs(require("moonherd.schema.types.aliases")) do
      assert.equal(name, tostring(types.parse(name)))
    end
  end)

  it("takes Lua's empty table as an array or a hash, and no function as data", function()
    assert.is_true(types.parse("Array"):check({}))
    assert.is_true(types.parse("Hash"):check({}))
    assert.equal("entry 'a' expects a Data value, got Callable", why("Data", { a = print }))
  end)

  it("says where a value is wrong and what was expected", function()
    assert.equal("expects a String value, got Integer", why("Optional[String]", 1))
    assert.equal(
      "index 1 entry 'port' expects an Integer[0, 65535] value, got a number outside that range",
      why("Array[Struct[{port => Stdlib::Port}]]", { { port = 1 }, { port = 70000 } })
    )
    assert.equal(
      "expects an Enum['start', 'stop'] value, got another String. Did you mean 'start'?",
      why("Enum[start, stop]", "strat")
    )
    assert.equal("expects a value for key 'a'", why("Struct[{a => String}]", {}))
    assert.equal(
      "expects a Variant[String, Array] value, got Float",
      why("Variant[String, Array]", 1.5)
    )
  end)

  it("checks what a secret holds, and quotes no value", function()
    assert.is_true(types.parse("String[1]"):check(sensitive.new("x")))
    assert.is_true(types.parse("Sensitive[String]"):check(sensitive.new("x")))
    assert.equal("expects a Sensitive[String] value, got String", why("Sensitive[String]", "x"))
    for _, text in ipairs({ "Enum[a]", "Pattern[/^x/]", "Struct[{}]", "Sensitive[Struct[{}]]" }) do
      for _, value in ipairs({ "hunter2", sensitive.new({ hunter2 = 1 }) }) do
        assert.not_matches("hunter2", why(text, value))
      end
    end
  end)

  it("follows a module's aliases, even recursive ones, before the bundled ones", function()
    local function find(name)
      return ({
        ["My::Tree"] = "Array[Variant[Stdlib::Port, My::Tree]] # nested\n",
        ["Stdlib::Port"] = "Integer[1, 2]",
        ["My::Loop"] = "My::Loop",
      })[name]
    end
    local tree, endless = types.parse("My::Tree", find), {}
    endless[1] = endless
    assert.is_true(tree:check({ 1, { { 2 } } }))
    assert.is_false(tree:check({ { 3 } }))
    assert.matches("holds itself", select(2, pcall(tree.check, tree, endless)).msg)
    local loop = types.parse("My::Loop", find)
    assert.matches("nested too deeply", select(2, pcall(loop.check, loop, 1)).msg)
  end)

  it("refuses what is not a type, with the cause", function()
    assert.equal("there is no type named 'Strng'. Did you mean 'String'?", refusal("Strng"))
    assert.matches("capital letter", refusal("string"))
    assert.matches("check the brackets", refusal("Array[String"))
    assert.matches("the lower bound first", refusal("Integer[2, 1]"))
    assert.matches("Hash takes two types", refusal("Hash[String]"))
    assert.matches("in quotes", refusal("Enum[1]"))
    assert.matches("not a regular expression", refusal("Pattern[/(/]"))
    assert.matches("nested too deeply", refusal(("Array["):rep(9999) .. "Any" .. ("]"):rep(9999)))
  end)

  it("reads a command line's text as JSON where that fits", function()
    local function read(text, wanted)
      return types.from_cli(text, wanted and types.parse(wanted))
    end
    assert.equal(80, read("80"))
    assert.equal("80", read("80", "String"))
    assert.equal("010", read("010"))
    assert.equal("1.10", read("1.10", "Variant[Integer, String]"))
    assert.equal("float", math.type(read("2", "Float")))
    assert.is_false(read("false", "Optional[Boolean]"))
    assert.same({ "a" }, read('["a"]', "Array[String]"))
    assert.equal("1234", read("1234", "Optional[Sensitive[String]]"):unwrap())
  end)

  local PIECES = {}
  for piece in
    ([[Array[ Hash[ Struct[{ Variant[ Optional[ Tuple[ Enum[ Pattern[ Integer[ String
    Sensitive[ Boolean[ Error[ NotUndef[ Any Stdlib::Port ] ] ] }] , , => a 'b' "c /x/ /(/ 1 -2.5
    default true false { } \ 09]]):gmatch("%S+")
  do
    PIECES[#PIECES + 1] = piece
  end
  local SAMPLES = json.decode('[null, true, 1, 1.5, "a", [], [1, "a"], {"a": {}}]')

  for name, rounds in pairs({ [""] = 3000, [" #long"] = 100000 }) do
    it("parses random text or refuses it with an Error" .. name, function()
      require("tests.support.random").check(rounds, function(random)
        local text = random:pick(PIECES)
        for _ = 1, random:integer(0, 6) do
          text = text .. random:pick(PIECES)
        end
        local ok, parsed = pcall(types.parse, text .. "]")
        assert(ok or errors.is(parsed), parsed)
        for _, value in ipairs(ok and SAMPLES or {}) do
          assert.equal(parsed:check(value), (types.parse(tostring(parsed)):check(value)))
        end
      end)
    end)
  end
end)

local json = require("moonherd.core.json")
local random = require("tests.support.random")
local sensitive = require("moonherd.secrets.sensitive")
local yaml = require("moonherd.core.yaml")

describe("core.json", function()
  it("gives back the text that it read", function()
    for _, text in ipairs({
      '{"z":[],"a":{},"m":[null,true,false]}',
      "[9223372036854775807,-9223372036854775808,1.0,0.1,-0.0,1.0e+300,0.30000000000000004]",
      [["a\u0000\n\"\\\u001b\u007f\u009bé🌙"]],
      '[{"a":1,"b":2},{"b":1,"a":2},{"c":1,"b":2}]',
      "null",
    }) do
      assert.equal(text, json.encode(json.decode(text)))
    end
  end)

  it("keeps the digits of an integer beyond 64 bits", function()
    local text = [=[[18446744073709551615, "\" 18446744073709551615", 1, 1.5e1]]=]
    assert.same({ "18446744073709551615", '" 18446744073709551615', 1, 15.0 }, json.decode(text))
  end)

  it("shares null with lua-cjson", function()
    assert.equal(require("cjson").null, json.decode("null"))
  end)

  it("writes listed keys first and the rest sorted", function()
    local value = json.decode('{"z":1,"gone":2,"y":3}')
    value.gone, value.b, value.a = nil, 4, 5
    assert.same({ "z", "y", "a", "b" }, json.keys(value))
    assert.equal('{"2":1,"10":1,"a":1}', json.encode({ [10] = 1, [2] = 1, a = 1 }))
    assert.equal('{"b":1,"a":2}', json.encode(json.object({ a = 2, b = 1 }, { "b" })))
  end)

  it("tells arrays from objects", function()
    assert.equal('[{},[],{"1":1}]', json.encode({ {}, json.array(), json.object({ 1 }) }))
    assert.equal('{"1":1,"3":3}', json.encode({ 1, nil, 3 }))
    assert.is_false(json.is_array("text"))
  end)

  it("indents on request", function()
    local text = '{\n  "a": [\n    1,\n    {}\n  ],\n  "b": []\n}'
    assert.equal(text, json.encode(json.decode(text), { pretty = true }))
  end)

  it("writes each byte that is not UTF-8 as text", function()
    local bytes = "\xFF \xC0\x80 \xED\xA0\x80 \xF4\x90 \xE2\x82"
    assert.equal([[\xFF \xC0\x80 \xED\xA0\x80 \xF4\x90 \xE2\x82]], json.decode(json.encode(bytes)))
  end)

  it("writes what __data gives, so a secret is redacted", function()
    assert.equal('["' .. sensitive.PLACEHOLDER .. '"]', json.encode({ sensitive.new("x") }))
  end)

  it("refuses what JSON cannot hold", function()
    local cycle = {}
    cycle[1] = cycle
    for message, value in pairs({
      ["holds itself"] = cycle,
      ["a function"] = { print },
      ["infinity or NaN"] = 1 / 0,
      ["gaps"] = json.array({ 1, x = 2 }),
    }) do
      assert.matches(message, select(2, pcall(json.encode, value)))
    end
  end)

  it("names the file, line and cause, and quotes no value", function()
    local value, message, line = json.decode('\u{FEFF}{\r\n"a": hunter}', { name = "t.json" })
    assert.same({ nil, "t.json:2: invalid token (column 11)", 2 }, { value, message, line })
    assert.matches("duplicate", select(2, json.decode('{"a":1,"a":2}', { name = "t.json" })))
    assert.same({ a = 2 }, json.decode('{"a":1,"a":2}'))
    for _, depth in ipairs({ 201, 100000 }) do
      assert.matches("de[ep][pt]", select(2, json.decode(("["):rep(depth) .. ("]"):rep(depth))))
    end
  end)

  local WORDS =
    { "no", "010", "1e3", "~", "<<", ": ", "\n", " ", "#", "\0", "é", "-", "\u{85}", "'" }

  local function any_value(r, depth)
    local shape = r:integer(1, depth > 0 and 6 or 4)
    if shape <= 4 then
      local float = string.unpack("d", r:bytes(8))
      local constant = r:pick({ true, false, json.null })
      return ({ r:integer(), float - float == 0 and float, r:text(3, WORDS), constant })[shape]
    end
    local value = shape == 5 and json.array() or json.object()
    for i = 1, r:integer(0, 4) do
      value[shape == 5 and i or r:text(2, WORDS):gsub("%z", "")] = any_value(r, depth - 1)
    end
    return value
  end

  it("brings random values through JSON and YAML unchanged", function()
    random.check(500, function(r)
      local value = any_value(r, 3)
      local text = json.encode(value)
      assert.same(value, json.decode(text))
      assert.equal(text, json.encode(yaml.decode(yaml.encode(value))))
    end)
  end)
end)

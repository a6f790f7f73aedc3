local clean = require("moonherd.core.terminal").clean
local json = require("moonherd.core.json")
local known_secrets = require("moonherd.secrets.known")
local printable = require("moonherd.output.printable")
local random = require("tests.support.random")
local results = require("moonherd.core.result")

local PIECE = 64 << 10
local AWKWARD =
  { "\r", "\n", "\r\n", "\27[1m", "\27", "ü", "🙂", "\xF0\x9F", '"', "a", "walnut4711" }

local function whole(text)
  local pieces = {}
  for piece in type(text) == "string" and text:gmatch(".+") or text do
    pieces[#pieces + 1] = piece
  end
  return table.concat(pieces)
end

local function result_of(stdout)
  local outcome = { output = results.output():append("stdout", stdout), exit_code = 0 }
  return results.new({ safe_name = "h1" }, outcome, "command", "true")
end

---A text whose first piece ends somewhere among awkward bytes.
local function text_with_seam(r)
  return ("x"):rep(PIECE - r:integer(0, 20)) .. r:text(12, AWKWARD) .. ("y"):rep(r:integer(0, 30))
end

describe("printable", function()
  setup(function()
    known_secrets.add("walnut4711")
  end)

  it("cleans and masks long output in pieces as it would the whole", function()
    random.check(200, function(r)
      local text = text_with_seam(r)
      local shown = whole(printable.lines(results.printed(result_of(text), "merged"), "> "))
      assert.is_true(shown == clean(known_secrets.hide(text), "> "), text:sub(PIECE - 30))
    end)
  end)

  it("writes long output as JSON in pieces as it would the whole", function()
    random.check(200, function(r)
      local text = text_with_seam(r)
      local expected = json.encode({ result_of(known_secrets.hide(text)) })
      assert.is_true(whole(printable.json({ result_of(text) })) == expected, text:sub(PIECE - 30))
    end)
  end)

  it("masks a secret that a colour code splits", function()
    assert.equal(known_secrets.PLACEHOLDER, printable.clean("wal\27[1mnut4711"))
  end)

  it("leaves JSON its numbers, its syntax and our own keys", function()
    for _, secret in ipairs({ "4711", "stdout", "null", "target", "swordfish" }) do
      known_secrets.add(secret)
    end
    local value = { result_of("4711"), 4711, json.null, { swordfish = 1, target_count = 2 } }
    local read = json.decode(printable.json(value))
    assert.equal(known_secrets.PLACEHOLDER, read[1].value.stdout)
    assert.same({ "h1", 4711, json.null }, { read[1].target, read[2], read[3] })
    assert.same({ [known_secrets.PLACEHOLDER] = 1, target_count = 2 }, read[4])
  end)
end)

local errors = require("moonherd.base.errors")
local herd = require("moonherd")
local results = require("moonherd.core.result")

local function result(name, stdout, outcome)
  outcome = outcome or {}
  local target = { name = "ssh://u:pw@" .. name, safe_name = name }
  outcome.output, outcome.exit_code = results.output():append("stdout", stdout), 0
  return results.new(target, outcome, "command", "cmd", outcome.conceal)
end

describe("a Result", function()
  it("gives its output in several forms", function()
    local it = result("a", ' {"n": 9007199254740993}\r\n\n')
    assert.equal('{"n": 9007199254740993}', it.text)
    assert.same({ ' {"n": 9007199254740993}', "" }, it.lines)
    assert.equal(9007199254740993, it.json.n)
    assert.same({}, result("a", "").lines)
    assert.error_matches(function()
      return result("a", "nope").json
    end, "the output of a is not JSON")
  end)

  it("is written as Bolt writes it, under the name without its password", function()
    local output =
      results.output():append("stderr", "1"):append("stdout", "\0\255"):append("stderr", "3")
    local target = { name = "u:pw@a", safe_name = "u@a" }
    local made = results.new(target, { output = output, exit_code = 0 }, "command", "x")
    assert.equal(
      [[{"target":"u@a","action":"command","object":"x","status":"success","value":]]
        .. [[{"stdout":"\u0000\\xFF","stderr":"13","merged_output":"1\u0000\\xFF3","exit_code":0}}]],
      require("moonherd.core.json").encode(made)
    )
  end)

  it("hides sensitive output in every form", function()
    local it = result("a", '"hunter2"', { conceal = herd.sensitive })
    assert.not_matches(
      "hunter2",
      require("moonherd.core.json").encode({
        it,
        it.stdout,
        it.text,
        it.lines,
        it.json,
        it.merged_output,
      })
    )
    assert.equal("hunter2", it.json:unwrap())
  end)

  it("raises for the output of what a dry run skipped", function()
    local skipped = results.new({ safe_name = "a" }, { skipped = true }, "command")
    assert.is_true(skipped.ok)
    for _, field in ipairs({ "stdout", "stderr", "text", "lines", "json", "exit_code" }) do
      assert.error_matches(function()
        return skipped[field]
      end, "the dry run skipped it on a")
    end
  end)
end)

describe("a ResultSet", function()
  local set = results.set({
    result("a", "x"),
    result("b", "y", { error = errors.new("k", "bad") }),
    result("c", "x"),
  })

  it("is a list", function()
    local seen = {}
    for i, it in ipairs(set) do
      seen[i] = tostring(it)
    end
    assert.same({ "a: ok", "b: bad", "c: ok" }, seen)
    assert.equal(3, #set)
  end)

  it("splits, finds and groups", function()
    assert.is_false(set.ok)
    assert.same({ "b" }, set.error_set.names)
    assert.equal("y", set:find("b").stdout)
    assert.equal(set[3], set:find(set[3].target))
    assert.is_nil(set:find("z"))
    local groups = set:group_by(function(it)
      return it.text
    end)
    assert.same({ "a", "c" }, groups.x.names)
    assert.equal("[]", require("moonherd.core.json").encode(set.ok_set.error_set.names))
  end)

  it("raises for a Result's field", function()
    assert.error_matches(function()
      return set.exit_code
    end, "set%[1%]%.exit_code")
  end)
end)

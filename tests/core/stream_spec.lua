local fiber = require("moonherd.fiber")
local process = require("moonherd.core.process")
local random = require("tests.support.random")

local function finish(stream)
  while not stream:ending() do
    fiber.watch(stream)
  end
  return stream:ending(), stream:take()
end

describe("a process's stream", function()
  it("carries input, both outputs and the exit code", function()
    local stream = process.spawn({ "sh", "-c", "cat; echo err >&2; exit 3" })
    local input = random.new():bytes(500000)
    stream:write(input)
    stream:end_input()
    local ending, output = finish(stream)
    assert.equal(3, ending.exit_code)
    assert.is_true(input == output:stdout())
    assert.equal("err\n", output:stderr())
  end)

  it("has no exit code after a signal, or if it never started", function()
    local killed = finish(process.spawn({ "sh", "-c", "kill -9 $$" }))
    assert.same({ signal = "KILL", unstarted = false, refused = false }, killed)
    local missing = finish(process.spawn({ "/no/such/program" }))
    assert.is_true(missing.unstarted)
    assert.is_nil(missing.exit_code)
  end)

  it("survives input that the program never reads", function()
    local stream = process.spawn({ "true" })
    stream:write(("x"):rep(5e6))
    assert.equal(0, finish(stream).exit_code)
  end)

  it("keeps no more than its limit", function()
    local stream = process.spawn({ "head", "-c", "300000", "/dev/zero" })
    stream:collect(1000)
    local _, output = finish(stream)
    assert.equal(1000, #output)
    assert.is_true(stream:overflowed())
  end)

  it("forgets what one channel printed before a ^ mark, and keeps the order of the rest", function()
    local stream, far = require("moonherd.core.bridge").new()
    stream:frame("TAG")
    for i, bytes in ipairs({ "a", "1", "b", "2", "c@TAG^@d", "3", "e" }) do
      far:write(bytes, i % 2 == 1 and "stdout" or "stderr")
    end
    local output = stream:take()
    assert.same({ "de", "123", "12d3e" }, { output:stdout(), output:stderr(), output:merged() })
  end)

  random.fuzz(it, "finds exactly the marks, however reads split them", 30, function(r)
    local near_misses =
      { "@", "@@", "@T", "@TA", "xTAG", "@TAX", "x", "\0", "@TAG" .. ("y"):rep(65) }
    local sent, data, marks = {}, {}, {}
    for i = 1, 8 do
      data[i], marks[i] = r:text(5, near_misses) .. " ", ("m"):rep(r:integer(0, 64))
      sent[i] = data[i] .. "@TAG" .. marks[i] .. "@"
    end
    data[9] = r:pick({ "", "@", "@TAGunfinished" })
    -- dd writes a few bytes at a time.
    local stream = process.spawn({ "dd", "status=none", "bs=" .. r:integer(1, 9) })
    stream:frame("TAG")
    stream:write(table.concat(sent), data[9])
    stream:end_input()
    local _, output = finish(stream)
    local found = {}
    for mark in stream.next_mark, stream do
      found[#found + 1] = mark
    end
    assert.equal(table.concat(data), output:stdout())
    assert.same(marks, found)
  end)
end)

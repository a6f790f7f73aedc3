local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local passwords = require("moonherd.transport.passwords")
local retry = require("moonherd.transport.retry")
local timers = require("moonherd.fiber.timers")
local transports = require("moonherd.transport")

local function connect_error(code)
  return errors.new(transports.CONNECT_ERROR, "no", nil, code)
end

describe("the retry loop", function()
  ---The pauses between the calls of `try`, and the loop's last error.
  local function pauses_of(patience, try)
    local pauses, last = {}, nil
    local _, cause = retry.run(patience, function()
      pauses[#pauses + 1] = last and fiber.now() - last
      last = fiber.now()
      return try()
    end)
    return pauses, cause
  end

  before_each(function()
    timers.use_virtual_clock(true)
  end)

  after_each(function()
    timers.use_virtual_clock(false)
  end)

  it("keeps its pace while the host answers, and tries once more at the deadline", function()
    assert.same({ 2, 2, 1 }, (pauses_of({ seconds = 5, pause = 2 }, function() end)))
  end)

  it("backs off from a host that fails, up to a bound, and gives the last failure", function()
    local pauses, cause = pauses_of({ seconds = 100, pause = 1 }, function()
      error(connect_error("CONNECT_ERROR"))
    end)
    assert.equal("no", cause.msg)
    assert.equal(1, pauses[1])
    for i = 3, #pauses - 1 do
      assert.is_true(pauses[i] > 1.99 and pauses[i] < 4.01, pauses[i])
    end
  end)

  it("lets sshd's penalty pass after a refusal, however short the pause", function()
    local pauses = pauses_of({ seconds = 100, pause = 0.01 }, function()
      return nil, connect_error("AUTH_ERROR")
    end)
    table.remove(pauses)
    assert.is_true(math.min(table.unpack(pauses)) > 4.99)
  end)

  it("passes on what another try cannot cure", function()
    for _, err in ipairs({
      connect_error("AUTH_ERROR"),
      connect_error("HOST_KEY_ERROR"),
      errors.new("puppetlabs.tasks/escalate-error", "no", nil, "BAD_PASSWORD"),
    }) do
      local tries = 0
      local _, raised = pcall(retry.run, { seconds = 9, pause = 1 }, function()
        tries = tries + 1
        error(err)
      end)
      assert.equal(err, raised)
      assert.equal(1, tries)
    end
  end)
end)

describe("a password", function()
  local herd, runtime

  ---How many of ten users, all at once, get to send it.
  local function sends(account, password, answer)
    local count = 0
    fiber.each({ 1, 2, 3, 4, 5, 6, 7, 8, 9, 10 }, nil, function()
      local trial <close> = passwords.try(runtime, account, password)
      if trial then
        count = count + 1
        trial:sent()
        fiber.yield()
        answer(trial)
      end
    end)
    return count
  end

  local function answering(accepted)
    return function(trial)
      trial:answered(accepted)
    end
  end

  before_each(function()
    herd = require("moonherd").new({ project = require("tests.support.files").scratch() })
    runtime = herd.get_target("localhost").runtime
  end)

  after_each(function()
    herd.close()
  end)

  it("is sent once if wrong, which binds no other account or password", function()
    assert.equal(1, sends("a", "x", answering(false)))
    assert.equal(0, sends("a", herd.sensitive("x"), answering(true)))
    assert.equal(10, sends("a", "y", answering(true)))
    assert.equal(10, sends("b", "x", answering(true)))
  end)

  it("is sent twice at most without an answer, unless it has worked", function()
    local function give_up() end
    assert.equal(2, sends("a", "x", give_up))
    assert.equal(10, sends("b", "x", answering(true)))
    assert.equal(10, sends("b", "x", give_up))
  end)
end)

-- A session stays lent until the loop turns, so whatever a spec does before that meets the loan.
local Attempt = require("moonherd.transport.ssh.attempt")
local core = require("moonherd.core.ssh")
local fiber = require("moonherd.fiber")
local files = require("tests.support.files")
local fleets = require("tests.support.fleet")
local process = require("tests.support.process")
local random = require("tests.support.random")
local ssh = require("tests.transport.ssh.helpers")

local BULK = random.new():bytes(1 << 16):rep(16)
local SLOW_KEX = "diffie-hellman-group16-sha512"

---A program that has begun, and a session that a worker has taken to send it `BULK`.
local function busy(connection, command)
  local stream = connection:exec("echo up; " .. (command or "cat"))
  ssh.first_output(stream)
  stream:collect(#BULK)
  stream:write(BULK)
  assert.is_true(connection.attempt.session:lent())
  return stream
end

local function comes_back(stream)
  stream:end_input()
  local ending, output = ssh.finish(stream)
  assert.equal(0, ending.exit_code, ending.failure)
  assert.is_true(output:stdout() == BULK, "other bytes came back")
end

---Calls `on_loan` whenever the method `name` of a session leaves it lent, until the value closes.
local function watch_loans(name, on_loan)
  local session <close> = core.session()
  local methods = getmetatable(session).__index
  local method = methods[name]
  methods[name] = function(self, ...)
    local was_lent, outcome = self:lent(), method(self, ...)
    if self:lent() and not was_lent then
      on_loan(self)
    end
    return outcome
  end
  return require("moonherd.base.closer")(function()
    methods[name] = method
  end)
end

describe("lending a session to a worker", function()
  local fleet, company, jump, ecdsa

  setup(function()
    fleet = fleets.start({
      hosts = 6,
      latency = 0,
      config = { "RekeyLimit 512K" },
    })
    jump = { proxyjump = "ops@127.1.0.2:" .. fleet.port }
    ecdsa = { ["private-key"] = fleet:new_key("ecdsa") }
  end)

  before_each(function()
    ssh.home({ known_hosts = files.read(fleet.known_hosts) })
    company = core.session()
  end)

  after_each(function()
    company:close()
    fleet.relay:heal()
  end)

  it("is for key exchanges, signatures and large writes, and only among others", function()
    local function loans()
      local count = { handshake = 0, sign = 0 }
      local _ <close> = watch_loans("handshake", function()
        count.handshake = count.handshake + 1
      end)
      local _ <close> = watch_loans("sign", function()
        count.sign = count.sign + 1
      end)
      local connection <close> = ssh.connect(fleet, ecdsa)
      local stream = connection:exec("echo up; cat")
      ssh.first_output(stream)
      stream:write(BULK:sub(1, 30000))
      count.small = connection.attempt.session:lent()
      stream:write(BULK)
      count.large = connection.attempt.session:lent()
      return count
    end
    assert.same({ handshake = 2, sign = 1, small = false, large = true }, loans())
    company:close()
    assert.same({ handshake = 0, sign = 0, small = false, large = false }, loans())
  end)

  it("logs in to many hosts with one key of any kind", function()
    for _, kind in ipairs({ "rsa", "ecdsa" }) do
      local results = ssh.run_on(fleet:herd({ ["private-key"] = fleet:new_key(kind) }), "fleet")
      for i = 1, 6 do
        ssh.succeeds(results[i])
      end
    end
  end)

  it("stays agreed, since the host's consent may come before the loop looks", function()
    local attempt <close> = Attempt.new({ timeout = 60 })
    attempt.session:dial("127.1.0.1", tostring(fleet.port))
    assert.is_true(attempt:run("shaking hands", function(session)
      return session:handshake(true)
    end))
    assert.is_true(attempt.session:handshake(true))
  end)

  it("sends every host its bytes while keys change, through a jump host too", function()
    local source = files.write(files.scratch() .. "/source", BULK:rep(3))
    local expected = process.check({ "cksum" }, { stdin = BULK:rep(3) })
    for _, settings in ipairs({ {}, jump }) do
      local herd <close> = fleet:herd(settings)
      local directory = files.shared_directory()
      herd.parallelize(herd.get_targets("fleet"), function(target)
        local path = directory .. "/" .. target.name
        target:upload_file(source, path)
        assert.equal(expected, target:run_command("cksum <" .. path).stdout)
      end)
    end
  end)

  it("does not let a host that takes nothing hold the others back", function()
    local stuck <close> = ssh.connect(fleet)
    local other <close> = ssh.connect(fleet)
    local stream = busy(stuck, "exec sleep 600")
    stream:write(BULK:rep(8))
    comes_back(busy(other))
    assert.is_nil(stream:ending())
  end)

  it("starts a program, answers for its life and takes more input meanwhile", function()
    local connection <close> = ssh.connect(fleet)
    local stream = busy(connection)
    local beside = connection:exec("exit 7")
    assert.equal(7, ssh.finish(beside).exit_code)
    comes_back(stream)

    stream = busy(connection, "head -c " .. #BULK .. "; read line; exit $line")
    stream:write("0\n")
    assert.is_true(connection:alive())
    assert.is_true(connection:exec(("x"):rep(40000)):ending().unstarted)
    comes_back(stream)
  end)

  it("closes, signals or collects the stream meanwhile", function()
    local connection <close> = ssh.connect(fleet)
    busy(connection):close()
    local stream = busy(connection, "exec sleep 600")
    stream:signal("TERM")
    assert.equal("TERM", ssh.finish(stream).signal)
    busy(connection)
    collectgarbage()
    comes_back(busy(connection))
  end)

  it("sends a keepalive that falls due meanwhile", function()
    ssh.home({ config = "ServerAliveInterval 1", known_hosts = files.read(fleet.known_hosts) })
    local connection <close> = ssh.connect(fleet)
    local stream = busy(connection)
    require("luv").sleep(1100)
    comes_back(stream)
  end)

  it("closes or loses the connection meanwhile", function()
    local closed <close> = ssh.connect(fleet)
    local stream = busy(closed)
    closed:close()
    assert.equal("the connection was closed", stream:ending().failure)

    local lost <close> = ssh.connect(fleet)
    stream = busy(lost)
    fleet.relay:cut()
    local ending = ssh.finish(stream)
    assert.same({ nil, false }, { ending.exit_code, ending.unstarted })
  end)

  it("closes or loses a jump host or a session through it meanwhile", function()
    local herd <close> = fleet:herd(jump)
    local function connect(name)
      local target = herd.get_targets(name)[1]
      return require("moonherd.transport.ssh").connect(target, target.runtime)
    end
    local first, second = connect("h1"), connect("h3")
    local carrier = debug.getuservalue(first.attempt.session, 1)

    local stream = busy(second)
    busy(first)
    repeat
      fiber.sleep(0)
    until carrier:lent() or not first.attempt.session:lent()
    first:close()
    comes_back(stream)

    stream = busy(second)
    carrier:close()
    assert.matches("the jump host was lost", stream:ending().failure)
    second:close()
  end)

  it("keeps every stream whole through any mix of these #long", function()
    local r = random.new()
    for _, settings in ipairs({ {}, jump }) do
      local herd <close> = fleet:herd(settings)
      herd.parallelize(herd.get_targets("fleet"), function(target)
        for _ = 1, 10 do
          local connection = require("moonherd.transport.ssh").connect(target, target.runtime)
          for _ = 1, 8 do
            local beside = connection:exec("cat")
            beside:write(BULK:sub(1, r:integer(0, #BULK)))
            fiber.sleep(r:integer(0, 3) / 1000)
            assert.is_true(connection:alive())
            ssh.echoes(connection, BULK:sub(1, r:integer(1, #BULK)))
            beside:write(BULK)
            beside:close()
          end
          connection:exec("cat"):write(BULK:rep(4))
          fiber.sleep(r:integer(0, 20) / 1000)
          connection:close()
        end
      end)
    end
  end)

  it("serves the forwarded agent meanwhile", function()
    ssh.home({ config = "ForwardAgent yes", known_hosts = files.read(fleet.known_hosts) })
    local _ <close> = ssh.agent({ fleet.key })
    local connection <close> = ssh.connect(fleet)
    local stream =
      busy(connection, "cat <&0 >/dev/null & for i in 1 2 3; do ssh-add -l; done; kill $!")
    while not stream:ending() do
      if stream:wants_input() then
        stream:write(BULK)
      end
      fiber.watch(stream)
    end
    assert.equal(3, select(2, stream:take():stdout():gsub("ED25519", "")))
  end)

  it("is cancelled at each loan of a login", function()
    for _, case in ipairs({ { "handshake", 1 }, { "handshake", 2 }, { "sign", 1 } }) do
      local herd <close> = fleet:herd(ecdsa)
      local future, loans, cancelled = nil, 0, nil
      local _ <close> = watch_loans(case[1], function(session)
        loans = loans + 1
        if loans == case[2] then
          cancelled = session
          future:cancel()
        end
      end)
      future = herd.background(function()
        herd.run_command("true", "h1")
      end)
      assert.error_matches(function()
        future:wait()
      end, "cancelled")
      assert.same({ false, "the connection was closed" }, { cancelled:lent(), cancelled:failure() })
    end
  end)

  it("collects sessions that are lent or wait their turn", function()
    local sessions = {}
    for i = 1, 6 do
      sessions[i] = core.session()
      sessions[i]:prefer("kex", SLOW_KEX)
      sessions[i]:dial("127.1.0.1", tostring(fleet.port))
    end
    local function lend_some()
      local any = false
      for _, session in ipairs(sessions) do
        session:handshake()
        any = any or session:lent()
      end
      return any
    end
    repeat
      fiber.sleep(0.1)
    until lend_some()
    setmetatable(sessions, { __mode = "v" })
    collectgarbage()
    assert.same({}, sessions)
  end)

  it("ends the process meanwhile, with or without closing Lua", function()
    local script = [[
      local herd, session = require("moonherd"), require("moonherd.core.ssh").session()
      local methods, loans = getmetatable(session).__index, 0
      local handshake = methods.handshake
      function methods.handshake(self, ...)
        local outcome = handshake(self, ...)
        loans = loans + (self:lent() and 1 or 0)
        if loans == 8 then
          os.exit(7, %s)
        end
        return outcome
      end
      herd.run_command("true", "fleet")]]
    local project = fleet:project(nil, { ["kex-algorithms"] = { SLOW_KEX } })
    for _, closes in ipairs({ true, false }) do
      local run = process.lua(script:format(closes), { cwd = project })
      assert.same({ 7, "" }, { run.status, run.stderr })
    end
  end)

  it("goes on while every thread for blocking work is taken", function()
    local herd <close> = fleet:herd()
    local gate = files.scratch() .. "/gate"
    local function await(path)
      while not io.open(path) do
        require("luv").sleep(20)
      end
    end
    for _ = 1, 33 do
      herd.run_in_thread(await, gate)
    end
    finally(function()
      files.write(gate, "")
    end)
    assert.equal(6, #herd.run_command("cat >/dev/null", "fleet", { stdin = BULK }))
    files.write(gate, "")
    herd.wait()
  end)

  it("does not count against the host's time", function()
    local attempt <close> = Attempt.new({ timeout = 0.01 })
    local real, lent, verdict = attempt.session, false, nil
    local slow = {
      failure = function() end,
      lent = function()
        return lent
      end,
    }
    function slow.watch(_, wake)
      fiber.after(0.05, function()
        if wake then
          lent, verdict = false, true
          wake()
        end
      end)
    end
    attempt.session = slow
    assert.is_true(attempt:run("waiting", function()
      lent = not verdict
      return verdict
    end))
    attempt.session = real
    assert.equal(0.01, attempt.seconds)
  end)
end)

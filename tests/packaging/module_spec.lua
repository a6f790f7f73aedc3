local fleets = require("tests.support.fleet")
local process = require("tests.support.process")

describe("the module, in stock Lua,", function()
  local project

  setup(function()
    project = fleets.start({ hosts = 1 }):project()
  end)

  local function run(source)
    local prelude = 'local uv = require("luv") '
    assert.same(
      { status = 0, stdout = "", stderr = "" },
      process.lua(prelude .. source, { cwd = project })
    )
  end

  it("sets no globals and prints nothing, even on a failure", function()
    run([[
      setmetatable(_G, { __newindex = function(_, name) error("set the global " .. name) end })
      local herd, stock = require("moonherd"), coroutine
      herd.out.message("quiet")
      assert(not pcall(herd.run_command, "echo out; echo err >&2; false", "h1,localhost"))
      assert(coroutine == stock)
    ]])
  end)

  it("leaves the program's signals alone", function()
    run([[
      local function dispositions()
        local status <close> = io.open("/proc/self/status")
        local ignored, caught = status:read("a"):match("SigIgn:%s*(%x+)%s*SigCgt:%s*(%x+)")
        local hup_int_quit_pipe_term = 0x5007
        return (tonumber(ignored, 16) | tonumber(caught, 16)) & hup_int_quit_pipe_term
      end
      local before = dispositions()
      require("moonherd").run_command("true", "h1,localhost")
      assert(dispositions() == before, dispositions())
    ]])
  end)

  it("works in a program that runs luv's loop", function()
    run([[
      local herd, users = require("moonherd"), {}
      local timer = uv.new_timer()
      timer:start(0, 0, function()
        timer:close()
        herd.background(function()
          users[1] = herd.run_command("id -un", "h1")[1].text
        end)
      end)
      uv.run()
      assert(users[1] == "ops")
    ]])
  end)

  it("shares nothing between instances", function()
    run([[
      local herd = require("moonherd")
      local one, other = herd.new(), herd.new()
      one.subscribe(function() os.exit(3) end)
      assert(one.get_target("h1") ~= other.get_target("h1"))
      other.run_command("true", "h1")
    ]])
  end)

  it("frees an instance's descriptors when it closes", function()
    run([[
      local files = require("tests.support.files")
      local function descriptors_after_use()
        do
          local herd <close> = require("moonherd").new()
          herd.run_command("true", "h1,localhost")
        end
        uv.run()
        return #files.list("/proc/self/fd")
      end
      local first = descriptors_after_use()
      assert(descriptors_after_use() == first)
    ]])
  end)

  it("keeps one instance's targets, plugins, futures and closing from another's", function()
    run([[
      local herd = require("moonherd")
      local one, other = herd.new(), herd.new({ noop = true })
      one.set_var("h1", "mine", true)
      one.new_target("extra")
      one.register_plugin("mine", { resolve_reference = function() return 1 end })
      assert(other.vars("h1").mine == nil and herd.vars("h1").mine == nil)
      assert(#one.get_targets("all") == 2 and #other.get_targets("all") == 1)
      assert(not pcall(other.resolve_references, { _plugin = "mine" }))
      assert(other.run_command("true", "h1").first.skipped and not one.is_noop())
      local future = one.background(function()
        herd.sleep(0.01)
        return herd.run_command("id -un", "h1").first.text, herd.vars("h1").mine
      end)
      other.close()
      local user, mine = future:wait()
      assert(user == "ops" and mine)
    ]])
  end)

  it("ends an instance's processes, here and on hosts, when it closes", function()
    run([[
      local files, process = require("tests.support.files"), require("tests.support.process")
      local herd, pids, tidied = require("moonherd").new(), {}, false
      herd.defer(function() tidied = true end)
      herd.background(function()
        herd.run_command("echo $$; exec sleep 600", "h1,localhost", { on_output = function(pid)
          pids[#pids + 1] = tonumber(pid)
        end })
      end)
      repeat herd.sleep(0.01) until #pids == 2
      herd.close()
      assert(tidied and not process.alive(pids[1]) and not process.alive(pids[2]))
      local children = ("/proc/self/task/%d/children"):format(uv.os_getpid())
      process.wait_until(function()
        uv.run("nowait")
        return files.read(children) == ""
      end, "every child to be reaped")
    ]])
  end)

  it("frees an instance's memory when it closes", function()
    run([[
      local survivors = setmetatable({}, { __mode = "k" })
      local function use()
        local herd <close> = require("moonherd").new()
        herd.subscribe(function() end)
        local set = herd.run_command("echo out", "h1,localhost")
        herd.apply("localhost", { require("moonherd.stdlib").directory("/tmp") })
        herd.background(function() herd.sleep(600) end)
        survivors[set], survivors[set[1].target.runtime] = "a ResultSet", "an instance"
      end
      use()
      use()
      uv.run()
      for _ = 1, 3 do collectgarbage() end
      assert(not next(survivors), select(2, next(survivors)))
    ]])
  end)

  it(
    "lets the program's own loop go on during a blocking call, and refuses one in a callback",
    function()
      run([[
      local herd, timer, refusal = require("moonherd"), uv.new_timer(), nil
      timer:start(1, 0, function()
        refusal = select(2, pcall(herd.sleep, 1))
        io.open("ticked", "w"):close()
      end)
      herd.run_command(("until [ -e %s/ticked ]; do sleep 0.01; done"):format(uv.cwd()), "localhost")
      assert(tostring(refusal):find("herd.background"), refusal)
    ]])
    end
  )

  it("raises where the command would exit", function()
    run([[
      local herd = require("moonherd")
      function os.exit() error("exited") end
      for _, fail in ipairs({
        function() herd.fail_plan("no") end,
        function() herd.prompt("Name") end,
        function() herd.new({ project = "/nowhere" }).get_targets("all") end,
      }) do
        assert(herd.is_error(select(2, pcall(fail))))
      end
    ]])
  end)

  for name, ending in pairs({
    ["at its last line"] = "",
    ["by os.exit"] = "os.exit(0)",
    ["by os.exit, closing Lua"] = "os.exit(0, true)",
    ["right after closing"] = "herd.close()",
  }) do
    it("lets a program with work left over end " .. name, function()
      local source = [[
        local herd, count = require("moonherd"), 0
        herd.background(function()
          herd.run_command("echo $$; exec sleep 600", "h1,localhost", { on_output = function(pid)
            count = count + 1
            io.write(pid)
          end })
        end)
        herd.background(function() herd.sleep(600) end)
        herd.new({ store = os.tmpname() }).pool():list()
        repeat herd.sleep(0.01) until count == 2
        herd.run_in_thread(function() return 1 end)
        herd.background(function() herd.run_command("true", "h1") end)
        herd.sleep(0)
      ]]
      local ran = process.lua(source .. ending, { cwd = project })
      assert.same({ 0, "" }, { ran.status, ran.stderr })
      for pid in ran.stdout:gmatch("%d+") do
        process.wait_until(function()
          return not process.alive(tonumber(pid))
        end, "its command to be stopped")
      end
    end)
  end
end)

it("runs the examples of docs/run/module.md #plain", function()
  require("tests.support.docs").run("docs/run/module.md")
end)

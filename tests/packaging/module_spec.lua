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
end)

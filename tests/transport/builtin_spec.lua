local files = require("tests.support.files")
local process = require("tests.support.process")

local GREETER = [[
local options = require("moonherd.transport.options")
local tables = require("moonherd.base.tables")

return {
  options = tables.merge(options.POSIX, { greeting = options.default(options.TEXT, "hello") }),
  flags = { { name = "greeting", value = "TEXT", help = "What the greeter says" } },
  client = function(target)
    return { "env", "GREETING=" .. target.transport_config.greeting }
  end,
}
]]

local INVENTORY = [[
targets:
  - name: polite
    config:
      transport: greeter
      greeter: { greeting: welcome, greting: misspelt }
]]

describe("a new file in transport/builtin/", function()
  local prefix

  lazy_setup(function()
    prefix = files.scratch()
    process.check({ "cp", "-RL", "bin", "lib", "share", prefix }, { cwd = files.build })
    files.write(prefix .. "/share/lua/5.4/moonherd/transport/builtin/greeter.lua", GREETER)
  end)

  local function moonherd(...)
    local project = files.directory({ ["inventory.yaml"] = INVENTORY, ["bolt-project.yaml"] = "" })
    return process.run({ prefix .. "/bin/moonherd", ... }, { cwd = project })
  end

  local function greet(...)
    return moonherd("command", "run", "echo said $GREETING", ...)
  end

  it("is a transport for URIs, with its defaults", function()
    assert.matches("said hello", greet("-t", "greeter://one").stdout)
  end)

  it("has its options read from the inventory, and checked", function()
    local run = greet("-t", "polite")
    assert.matches("said welcome", run.stdout)
    assert.matches("Unknown option '.*greting'.*greeting", run.stderr)
  end)

  it("is chosen by --transport, and takes its flags", function()
    assert.matches("said hi", greet("-t", "one", "--transport=greeter", "--greeting=hi").stdout)
  end)

  it("shows in help and completion", function()
    assert.matches("%-%-greeting TEXT%s+What the greeter says", greet("--help").stdout)
    local function complete(line)
      local argv = { prefix .. "/bin/moonherd", "completion", "bash", "--candidates" }
      return process.check(argv, { stdin = "moonherd command run " .. line })
    end
    assert.matches("\ngreeter\t", complete("--transport gr"))
    assert.matches("\n%-%-greeting\t", complete("--gree"))
  end)

  it("is known to the module", function()
    local path = ("%s/share/lua/5.4/?.lua;%s/share/lua/5.4/?/init.lua;;"):format(prefix, prefix)
    local script =
      [[io.write(require("moonherd").run_command("echo $GREETING", "greeter://a")[1].stdout)]]
    assert.equal("hello\n", process.lua(script, { env = { LUA_PATH_5_4 = path } }).stdout)
  end)
end)

it("the built-in transports are declared without loading their code", function()
  local run = process.lua([[
    require("moonherd.transport").builtin()
    for name in pairs(package.loaded) do print(name) end]])
  local loaded = {}
  for name in run.stdout:gmatch("moonherd%.(transport%.%S+)") do
    loaded[#loaded + 1] = not name:find("^transport%.builtin%.") and name or nil
  end
  assert.same({ "transport.options" }, loaded)
end)

local files = require("tests.support.files")
local process = require("tests.support.process")

local function run_plan(body)
  local source = ('return require("moonherd").plan({ run = function()\n%s\nend })'):format(body)
  local directory = files.directory({ ["plan.lua"] = source })
  return process.moonherd({ "plan", "run", "plan.lua", "--format", "json" }, { cwd = directory })
end

describe("the command's Lua state", function()
  it("keeps strings and growing lists of every size whole, while others come and go", function()
    local run = run_plan([[
      math.randomseed(7)
      local slots, checked = {}, 0
      for round = 1, 30000 do
        local at, letter = math.random(2000), string.char(round % 256)
        local old = slots[at]
        if old then
          assert(old.text == old.letter:rep(old.size) and table.concat(old.list) == old.text:sub(1, 80))
          checked = checked + 1
        end
        local size, list = math.random(0, 1200), {}
        for i = 1, math.min(size, 80) do
          list[i] = letter
        end
        slots[at] = { letter = letter, size = size, text = letter:rep(size), list = list }
      end
      return checked > 25000]])
    assert.equal("true\n", run.stdout)
  end)

  it("gives the memory of one size of object to another #plain", function()
    local run = run_plan([[
      for size = 100, 1000, 50 do
        local kept = {}
        for i = 1, 8e6 // size do
          kept[i] = ("x"):rep(size)
        end
        kept = nil
        collectgarbage()
      end
      return tonumber(io.open("/proc/self/status"):read("a"):match("VmHWM:%s*(%d+)")) // 1024]])
    assert.is_true(tonumber(run.stdout) < 40, run.stdout)
  end)

  it("runs a plan's finalizers and flushes its files, and still ends with its status", function()
    local run = run_plan([[
      _G.kept = setmetatable({}, { __gc = function() io.stdout:write("finalized") end })
      error("failed")]])
    assert.equal(1, run.status)
    assert.matches("finalized$", run.stderr) -- Stdout holds only the JSON document.
  end)

  it("shows Lua's warnings only while they are on", function()
    local run = run_plan('warn("a") warn("@on") warn("b", "@off") warn("@off") warn("c")')
    assert.equal("Lua warning: b@off\n", run.stderr)
  end)
end)

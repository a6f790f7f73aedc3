local files = require("tests.support.files")
local process = require("tests.support.process")

local DESTINATION = "/srv/stack"

local STACK = [[
local herd, std = require("moonherd"), require("moonherd.stdlib")
return herd.stack({
  parameters = { count = "Integer" },
  declare = function(stack, params)
    for n = 1, params.count do
      local file = std.file("%s/" .. params.count .. "/" .. n, { content = "setting = " .. n .. "\n" })
      stack:add("file " .. n, file, { on = "h1" })
    end
  end,
})]]

local function command(action, count)
  local line = { "moonherd", "stack", action, "site.lua", "count=" .. count, "--format", "json" }
  line[#line + 1] = action == "up" and "--yes" or nil
  return line
end

local function start_afresh(bench, count)
  files.write(bench.directory .. "/site.lua", STACK:format(DESTINATION))
  process.check({ "rm", "-rf", DESTINATION, bench.directory .. "/.moonherd" })
  process.check({ "install", "-d", "-o", "ops", DESTINATION .. "/" .. count })
end

local function counts(run)
  return require("moonherd.core.json").decode(run.stdout).counts
end

local preview = {
  title = "Preview a stack of 10,000 unchanged resources",
  fleet = { hosts = 1 },
  contenders = function(bench)
    start_afresh(bench, 10000)
    process.check(command("up", 10000), { cwd = bench.directory, timeout = 600 })
    return { { name = "moonherd", command = command("preview", 10000) } }
  end,
  check = function(_, run)
    assert(counts(run).same == 10000, "it found changes")
  end,
  goals = { { under = 1 } },
}

local function creating(count)
  return {
    name = ("moonherd, %d files"):format(count),
    command = command("up", count),
    count = count,
  }
end

local up = {
  title = "Create a stack's files on a host 20 ms away",
  fleet = { hosts = 1, latency = 20 },
  contenders = function()
    return { creating(1000), creating(2000), creating(4000) }
  end,
  before = function(bench, contender)
    start_afresh(bench, contender.count)
  end,
  check = function(_, run, contender)
    assert(counts(run).create == contender.count, "it did not record them all")
    assert(
      #files.list(DESTINATION .. "/" .. contender.count) == contender.count,
      "some are missing"
    )
  end,
}

return { preview, up }

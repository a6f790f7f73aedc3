local peers = require("bench.support.peers")

local COUNT = 10000

-- Every target says something different, so that nothing folds away.
local SHOWING = [[
local results = require("moonherd.core.result")
local runtime = require("moonherd.runtime").new({})
local targets, list, events = runtime.inventory:get_targets("local://web[1:%d]"), {}, runtime.events
for i, target in ipairs(targets) do
  local output = results.output():append("stdout", ("up %%d days, load 0.%%d\n"):format(i, i))
  list[i] = results.new(target, { exit_code = 0, output = output }, "command")
end
local set, began = results.set(list), os.clock()
%s
print(os.clock() - began)
]]

local HUMAN = [[
local display = require("moonherd.output.display").new(events, { verbose = true, fold = %s })
events:publish({ type = "step_start", id = 1, description = "uptime", targets = targets })
for _, result in ipairs(set) do
  events:publish({ type = "node_start", step = 1, target = result.target })
  events:publish({ type = "node_result", step = 1, result = result })
end
events:publish({ type = "step_finish", id = 1, description = "uptime", result = set, duration = 1 })
display:results(set, 1)
]]

local JSON = [[
local json = require("moonherd.output.json").new(require("moonherd.output.console").new().out)
json:open_items()
for _, result in ipairs(set) do
  json:item(result)
end
json:close_items(1)
]]

-- The cheapest way there is to get them: open connections, no network, and only our own CPU time.
local GETTING = [[
local herd = require("moonherd")
local targets = herd.get_targets("local://web[1:10]")
herd.run_command("true", targets)
local began, count = os.clock(), 0
while count < %d do
  count = count + #herd.run_command("echo up", targets)
end
print(("up %%d days"):format(count))
print(os.clock() - began)
]]

local function timed(name, source)
  local contender = peers.lua(source, name)
  contender.self_timed = true
  return contender
end

return {
  title = "Showing 10,000 results, in the controller's CPU seconds",
  goals = {
    { times = 1, than = "getting them" },
    { times = 1, than = "getting them", of = "plain" },
    { times = 1, than = "getting them", of = "JSON" },
  },
  contenders = function()
    return {
      timed("folded", SHOWING:format(COUNT, HUMAN:format(true))),
      timed("plain", SHOWING:format(COUNT, HUMAN:format(false))),
      timed("JSON", SHOWING:format(COUNT, JSON)),
      timed("getting them", GETTING:format(COUNT)),
    }
  end,
  check = function(_, run)
    assert(run.stdout:find("up " .. COUNT .. " days"), "the last result is missing")
  end,
}

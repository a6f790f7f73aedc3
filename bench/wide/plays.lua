---The Lua of a play with these settings, which says how its last host fared.
local function play(settings)
  return ([[local recap = herd.play({ gather_facts = "never", catch_errors = true, %s })
    local last = recap.hosts[recap.names[#recap.names] ]
    return last.name .. " " .. last.status .. " after " .. last.ok]]):format(settings)
end

local HOSTS, HOST = 'targets = "null://n[1:#]", ', 'targets = "null://n", '

-- stylua: ignore
return {
  { "play: hosts, 5 steps", 1000,
    lua = play(HOSTS .. 'tasks = { "a", "b", "c", "d", "e" }'), expect = "n# ok after 5" },
  { "play: hosts, free, with functions", 500,
    lua = play(HOSTS .. [[strategy = "free", tasks = { { "a", register = "a" },
      { function(target, ctx) ctx:add({ "b" }) end, when = function(_, ctx) return ctx.a.changed end } }]]),
    expect = "n# ok after 3" },
  { "play: hosts that fail, are rescued and stop", 500,
    lua = play(HOSTS .. [[tasks = { { block = { "false" }, rescue = { "a" }, always = { "b" } }, "false", "c" },
      max_fail_percentage = 100]]),
    expect = "n# failed after 2" },
  { "play: batches of one", 300,
    lua = play(HOSTS .. 'serial = 1, tasks = { "a" }'), expect = "n# ok after 1" },
  { "play: batches by rack", 300,
    lua = 'for i, target in ipairs(herd.get_targets("null://n[1:#]")) do target:set_var("rack", i % 3) end\n'
      .. play(HOSTS .. 'serial = 10, limit_by = { rack = 1 }, tasks = { "a" }'),
    expect = "n# ok after 1" },
  { "play: steps and handlers", 300,
    lua = play(HOST .. 'tasks = { «{ name = "s#", "a", notify = "h#" }, »},\n'
      .. 'handlers = { «{ name = "h#", "b" }, »}'),
    expect = "n ok after" },
  { "play: blocks that are rescued", 300,
    lua = play(HOST .. 'tasks = { «{ block = { "false" }, rescue = { "r#" }, tags = "t#" }, »}'),
    expect = "n ok after #" },
  { "play: roles with parameters", 300,
    lua = 'local function role(params) return { tasks = { "a" .. params.n } } end\n'
      .. play(HOST .. "roles = { «{ role = role, params = { n = # } }, »}"),
    expect = "n ok after #" },
  { "play: steps that add steps", 300,
    lua = play(HOST .. 'tasks = { «function(_, ctx) ctx:add({ "a#" }) end, »}'), expect = "n ok after" },
}

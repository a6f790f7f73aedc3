-- Every feature through every interface. Hosts named null://... cost only the controller's work.
local growth = require("bench.support.growth")

---`text` with `count` for each `#`.
local function sized(text, count)
  return (text:gsub("#(%A)", count .. "%1"):gsub("#$", count))
end

---`text` once for each number up to `count`, with that number for each `#`.
local function each(text, count)
  local parts = {}
  for i = 1, count do
    parts[i] = sized(text, i)
  end
  return table.concat(parts)
end

---A case from texts: `#` is its size, and what is in `«»` is repeated that often.
local function case(name, size, ways, texts)
  local function expand(value, count)
    if type(value) == "string" then
      local repeated = value:gsub("«(.-)»", function(text)
        return each(text, count)
      end)
      return sized(repeated, count)
    end
    local copy = {}
    for key, inner in pairs(value) do
      copy[key] = expand(inner, count)
    end
    return copy
  end
  return {
    name,
    size,
    ways,
    function(count)
      return expand(texts, count)
    end,
  }
end

local ECHO_TASK = {
  ["modules/m/tasks/init.sh"] = "#!/bin/sh\ncat",
  ["modules/m/tasks/init.json"] = [=[{ "input_method": "stdin", "parameters": {
    "rows": { "type": "Array[Struct[{ id => Integer, name => Pattern[/^row/] }]]" } } }]=],
  ["rows.json"] = '{ "rows": [«{ "id": #, "name": "row é #" }, »{ "id": 0, "name": "row" }] }',
}
local STACK = [[
local herd, std = require("moonherd"), require("moonherd.stdlib")
return herd.stack({ declare = function(stack)
  local last
  for i = 1, # do
    local file = std.file("/srv/wide/" .. i, { content = "n = " .. i })
    local handle = stack:add("f" .. i, file, { on = "h1", after = { last } })
    last = i % 100 == 0 and handle or last
  end
end })]]
local POOL = {
  ["pool.yaml"] = "hosts:\n«- { name: n#, connection: { host: n#.example }, labels: { slot: # } }\n»",
}
local FILL_POOL = "moonherd pool apply pool.yaml --no-check"
local MAKE_TREE = "mkdir tree; cd tree; seq # | xargs mkdir; for d in *; do echo $d >$d/f$d; done"
local LARGE_FILE = "head -c $((# * 1024)) /dev/urandom >large"

-- stylua: ignore
return growth("Every feature, at a usual size and at ten times that", { hosts = 10 }, {
  case("command: hosts", 2000, "CLI CLI+JSON Lua Lua+JSON YAML module REPL", {
    cli = "command run up -t 'null://n[1:#]'",
    lua = 'return herd.run_command("up", "null://n[1:#]")[#].text', flags = "--verbose",
    yaml = "steps: [{ name: r, command: up, targets: 'null://n[1:#]' }]\nreturn: $r",
    repl = ":use null://n[1:#]\n!up\n_[#].text\n", expect = "up on null://n#",
  }),
  case("command: hosts, all records", 2000, "CLI", {
    cli = "command run up -t 'null://n[1:#]' --events e --otlp o --report r --stats",
    expect = "up on null://n#",
  }),
  case("command: hosts, rerun", 2000, "CLI", {
    first = "moonherd command run up -t 'null://n[1:#]'",
    cli = "command run up --rerun all --from-run last", expect = "up on null://n#",
  }),
  case("command: steps", 100, "Lua YAML+JSON module REPL", {
    lua = 'local r\n«r = herd.run_command("echo step #", "h1")\n»return r[1].text',
    yaml = "steps:\n«- { name: s#, command: echo step #, targets: h1 }\n»return: $s#",
    repl = ":use h1\n«!echo step #\n»", expect = "step #",
  }),
  case("command: lines of output", 200000, "CLI CLI+JSON Lua+JSON YAML REPL", {
    cli = "command run 'seq #' -t h1",
    lua = 'return herd.run_command("seq #", "h1")', repl = ":use h1\n!seq #\n_[1].text:sub(-9)\n",
    yaml = "steps: [{ name: r, command: seq #, targets: h1 }]\n"
      .. "return: $r.first['stdout'].split('\\n')[-1]",
    expect = "#",
  }),
  case("command: streamed lines", 50000, "CLI", {
    cli = "command run 'seq #' -t h1 --stream --no-verbose", expect = "out: #",
  }),
  case("command: KiB of input, 10 hosts", 400, "Lua", {
    lua = [[return herd.run_command("wc -l", "fleet", { stdin = ("it's é"):rep(146):gsub("$", "\n"):rep(#) })[10].text]],
    expect = "#",
  }),
  case("script: lines, 10 hosts", 3000, "CLI", {
    files = { job = "#!/bin/sh\necho ran #; exit\n«echo 'a line that is number #' \"$HOME\"\n»" },
    cli = "script run job -t fleet", expect = "ran #",
  }),
  case("task: rows of a parameter", 5000, "CLI CLI+JSON Lua YAML", {
    files = ECHO_TASK, cli = "task run m --params @rows.json -t h1",
    lua = 'local p = herd.json.decode(io.open("rows.json"):read("a"))\n'
      .. 'return herd.run_task("m", "fleet", p)[1].value.rows[#].name',
    yaml = "parameters: { rows: { type: Array } }\n"
      .. "steps: [{ name: r, task: m, targets: h1, parameters: { rows: $rows } }]\nreturn: $r",
    flags = "$(grep -qs rows case.yaml && echo --params @rows.json)", expect = "row é #",
  }),
  case("task: listed", 200, "CLI", {
    first = "mkdir -p modules/m/tasks; cd modules/m/tasks; for i in $(seq #); do :>t$i.sh; echo {} >t$i.json; done",
    cli = "task show", expect = "m::t#",
  }),
  case("upload: KiB, 10 hosts", 2000, "Lua", {
    first = LARGE_FILE,
    lua = 'return herd.upload_file("large", "/srv/wide/large", "fleet").ok', expect = "true",
  }),
  case("upload: files", 300, "CLI", {
    first = MAKE_TREE, cli = "file upload tree /srv/wide/tree -t h1", expect = "Successful on 1",
  }),
  case("download: KiB", 10000, "CLI", {
    first = "cd /srv/wide; " .. LARGE_FILE,
    cli = "file download /srv/wide/large saved -t h1", expect = "Successful on 1",
  }),
  case("download: files", 300, "CLI+JSON", {
    first = "cd /srv/wide; " .. MAKE_TREE,
    cli = "file download /srv/wide/tree saved -t h1", expect = '"success"',
  }),
  case("apply: files", 50, "CLI CLI+JSON", {
    files = { ["site.lua"] = 'local std = require("moonherd.stdlib")\n'
      .. 'return { «std.file("/srv/wide/#", { content = "n = #" }),\n» }' },
    cli = "apply site.lua -t h1", expect = "/srv/wide/#",
  }),
  case("apply: lines of a diff", 1500, "CLI", {
    first = "seq # >/srv/wide/f; seq 2 3 # >new",
    files = { ["site.lua"] = 'return { require("moonherd.stdlib").file("/srv/wide/f", { source = "new" }) }' },
    cli = "apply site.lua -t h1 --noop", expect = "1 would change",
  }),
  case("template: tags", 2000, "Lua", {
    files = { big = "«<% if n >= # then %>\nkey# = <%= n %>\n<% end %>\n»" },
    lua = 'return herd.render("big", { n = # }):sub(-30)', expect = "key# = #",
  }),
  case("template: hosts", 2000, "module", {
    files = { small = "name = <%= target.name %>\nport = <%= vars.port or 80 %>\n" },
    lua = 'local text\nfor _, target in ipairs(herd.get_targets("null://n[1:#]")) do\n'
      .. 'text = herd.render("small", {}, target) end\nreturn text',
    expect = "name = null://n#",
  }),
  case("play: hosts, 5 steps", 1000, "Lua Lua+JSON", {
    lua = 'return herd.play({ targets = "null://n[1:#]", gather_facts = "never",\n'
      .. 'tasks = { "a", "b", "c", "d", "e" } }).names[#]',
    expect = "null://n#",
  }),
  case("play: batches of one", 300, "Lua", {
    lua = 'return herd.play({ targets = "null://n[1:#]", gather_facts = "never", serial = 1,\n'
      .. 'tasks = { "a" } }).names[#]',
    expect = "null://n#",
  }),
  case("play: steps and handlers", 300, "Lua", {
    lua = 'return herd.play({ targets = "null://n", gather_facts = "never",\n'
      .. 'tasks = { «{ name = "s#", "a", notify = "h#" },\n» },\n'
      .. 'handlers = { «{ name = "h#", "b" },\n» } }).names[1]',
    expect = "null://n",
  }),
  case("fibers: an action each", 2000, "Lua module", {
    lua = 'return herd.parallelize(herd.get_targets("null://n[1:#]"), function(target)\n'
      .. 'return herd.timeout(600, function() return target:run_command("up").text end) end)[#]',
    expect = "up on null://n#",
  }),
  case("plans: calls and messages", 1000, "Lua YAML", {
    files = { ["plans/inner.yaml"] = 'parameters: { n: { type: Integer } }\nsteps: [{ message: "call $n" }]' },
    lua = 'for n = 1, # do herd.run_plan("spec::inner", { n = n }) end',
    yaml = "steps:\n«- { plan: spec::inner, parameters: { n: # } }\n»", expect = "call #",
  }),
  case("expressions: items", 5000, "YAML", {
    yaml = "steps:\n- name: names\n  eval: |\n    #.map |$n| { \"n${n}\" }.sort.unique\n"
      .. "- name: index\n  eval: |\n    Hash(($names - ['n0']).map |$name| { [$name, $name.upcase] })\n"
      .. "return: $index.size + 1",
    expect = "#",
  }),
  case("REPL: lines", 2000, "REPL", { repl = "«x# = { n = # }\n»x#\n", expect = "n = #" }),
  case("REPL: lines of one statement", 300, "REPL", {
    repl = "x = {\n«  { n = # },\n»}\nx[#]\n", expect = "n = #",
  }),
  case("inventory: hosts in detail", 2000, "CLI CLI+JSON", {
    files = { ["i.yaml"] = "targets:\n«- { uri: n#.example, alias: a#, vars: { slot: # } }\n»" },
    cli = "inventory show -i i.yaml -t all --detail", expect = "n#.example",
  }),
  case("inventory: groups", 1000, "CLI", {
    files = { ["i.yaml"] = "groups:\n«- { name: g#, vars: { v: # }, targets: [n#, shared] }\n»" },
    cli = "inventory show -i i.yaml -t 'g*' --where vars.v=#", expect = "n#",
  }),
  case("inventory: depth of groups", 100, "CLI", {
    files = { ["i.ini"] = "«[g#]\nn#\n[g#:vars]\nv#=#\n[p#:children]\ng#\n»"
      .. "[top:children]\n«p#\n»" },
    cli = "inventory show -i i.ini -t top --detail", expect = "v#",
  }),
  case("inventory: listed names", 2000, "CLI", {
    files = { ["i.ini"] = "[g]\n«n# a=# b='x y'\n»", names = "«n#\n»" },
    cli = "inventory show -i i.ini -t @names --limit @names --shard 1/1", expect = "n#",
  }),
  case("inventory: changed by a plan", 2000, "Lua", {
    lua = 'for i = 1, # do local target = herd.get_target("null://n" .. i)\n'
      .. 'herd.add_to_group(target, "fleet"); target:set_var("n", i) end\n'
      .. 'local all = herd.get_targets("fleet")\n'
      .. 'for _, target in ipairs(all) do herd.remove_from_group(target, "fleet") end\n'
      .. 'return herd.get_targets("fleet")[1] or all[10 + #].name',
    expect = "null://n#",
  }),
  case("JSON and YAML: records", 5000, "module", {
    files = { rows = '[«{ "id": #, "tags": ["a", "é\\n"], "load": #.5 },\n»{}]' },
    lua = 'local rows = herd.json.decode(io.open("rows"):read("a"))\n'
      .. "return herd.json.encode(herd.yaml.decode(herd.yaml.encode(rows))):sub(-99)",
    expect = '"id":#',
  }),
  case("pool: hosts applied", 500, "CLI", {
    files = POOL, cli = "pool apply pool.yaml --no-check && moonherd pool export", expect = "n#.example",
  }),
  case("pool: hosts listed", 500, "CLI CLI+JSON", {
    files = POOL, first = FILL_POOL, cli = "pool list", expect = "n#",
  }),
  case("pool: hosts leased", 500, "Lua", {
    files = POOL, first = FILL_POOL,
    lua = "local lease <close> = herd.pool():allocate({ count = #, check = false })\n"
      .. "return lease.targets[#] ~= nil",
    expect = "true",
  }),
  case("stack: resources made", 100, "CLI", {
    files = { ["site.lua"] = STACK }, cli = "stack up site.lua --yes", expect = "# created",
  }),
  case("stack: resources planned", 1000, "CLI CLI+JSON", {
    files = { ["site.lua"] = STACK }, cli = "stack preview site.lua", expect = "f#",
  }),
  case("stack: resources destroyed", 100, "CLI", {
    files = { ["site.lua"] = STACK }, first = "moonherd stack up site.lua --yes",
    cli = "stack destroy site.lua --yes", expect = "# deleted",
  }),
})

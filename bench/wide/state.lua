local STACK = {
  ["site.lua"] = [[
local herd, std = require("moonherd"), require("moonherd.stdlib")
return herd.stack({ declare = function(stack)
  local last
  for i = 1, # do
    local file = std.file("/srv/wide/" .. i, { content = "n = " .. i })
    local handle = stack:add("f" .. i, file, { on = "h1", after = { last } })
    last = i % 100 == 0 and handle or last
  end
end })]],
}
local UP = "moonherd stack up site.lua --yes"
local POOL = {
  ["pool.yaml"] = "hosts:\n«- { name: n#, connection: { host: n#.example }, labels: { slot: # } }\n»",
}
local FILL_POOL = "moonherd pool apply pool.yaml --no-check"

-- stylua: ignore
return {
  { "pool: hosts applied", 500,
    files = POOL, cli = "pool apply pool.yaml --no-check && moonherd pool export", expect = "n#.example" },
  { "pool: hosts listed", 500, files = POOL, first = FILL_POOL, cli = "pool list", expect = "n#" },
  { "pool: hosts leased", 500,
    files = POOL, first = FILL_POOL,
    cli = "pool allocate --count # --filter 'slot > 0' --no-check",
    lua = "local lease <close> = herd.pool():allocate({ count = #, check = false })\n"
      .. 'return "n" .. #lease.targets',
    expect = "n#" },
  { "stack: resources made", 100,
    files = STACK, cli = "stack up site.lua --yes", expect = "# created", expect_json = "f#" },
  { "stack: resources planned", 1000, files = STACK, cli = "stack preview site.lua", expect = "f#" },
  { "stack: resources unchanged", 200,
    files = STACK, first = UP, cli = "stack preview site.lua --refresh",
    expect = "# unchanged", expect_json = "#" },
  { "stack: resources exported and imported", 200,
    files = STACK, first = UP,
    cli = "stack export site.lua >state && moonherd stack import site.lua state"
      .. " && moonherd stack graph site.lua",
    expect = "f#" },
  { "stack: resources destroyed", 100,
    files = STACK, first = UP, cli = "stack destroy site.lua --yes",
    expect = "# deleted", expect_json = "f#" },
  { "history: hosts of a run", 5000,
    first = "moonherd command run false -t 'null://n[1:#]' || :", cli = "runs show", expect = "#" },
  { "locks: taken in turn", 100,
    lua = [[local count = 0
      for i = 1, # do
        local _ <close> = herd.lock("lock " .. i)
        count = count + 1
      end
      return count]],
    expect = "#" },
}
